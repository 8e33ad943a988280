/** Runs `auth()` apart from the handlers, so that a busy or dead thread cannot let a token expire. */
import { pathToFileURL } from 'node:url';
import { parentPort, workerData, type MessagePort } from 'node:worker_threads';
import { toFailure } from '../src/handler/failure.js';
import { createFate } from '../src/protocol/fate.js';
import { readToken, type AuthTask, type FromAuthThread } from '../src/protocol/token.js';
import { prepareEnding } from './ending.js';
import { authOf } from './exported-auth.js';
import { prepareLoading } from './load-handler.js';
import { writeStdioDirectly } from './stdio.js';

const STDERR = 2;
const { path, preloadPath, addonPath } = workerData as AuthTask;
const port = parentPort as MessagePort;
const post = (message: FromAuthThread): void => port.postMessage(message);
const fail = (error: unknown): void => post({ type: 'failed', failure: toFailure(error) });

prepareEnding({ addonPath, fate: createFate(), port });
// A command's stdout may be JSON for another program.
await writeStdioDirectly(STDERR);
try {
  await prepareLoading(preloadPath ? [path, preloadPath] : [path]);
  if (preloadPath) await import(pathToFileURL(preloadPath).href);
  const module = (await import(pathToFileURL(path).href)) as { default?: { default?: unknown } };
  // A module that was compiled to CommonJS has its exports one level down.
  const auth = authOf(module, module.default, module.default?.default);
  const ask = async (): Promise<void> => post({ type: 'token', token: readToken(await auth?.(), Date.now()) });
  port.on('message', () => void ask().catch(fail));
  post({ type: 'loaded', hasHook: auth !== undefined });
} catch (error) {
  fail(error);
}
