export { KeylaneClient } from './client.js';
export { KeylaneContext } from './context.js';
export type { KeylaneClientOptions, KeylaneServerOptions } from './options.js';
export { KeylaneServer } from './server.js';
