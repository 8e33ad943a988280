export { createDecoder, type Decoder } from './decoder.js';
export type { DecoderOptions } from './options.js';
