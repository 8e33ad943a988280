/** Runs `auth()` apart from the handlers, so that a busy or dead thread cannot let a token expire. */
import { pathToFileURL } from 'node:url';
import { toFailure } from '../src/handler/failure.js';
import { callClean } from '../src/protocol/clean-context.js';
import { readToken, type FromAuthThread } from '../src/protocol/token.js';
import { authOf } from './exported-auth.js';
import { port, prepareSideThread } from './side-thread.js';

const post = (message: FromAuthThread): void => port.postMessage(message);
const fail = (error: unknown): void => post({ type: 'failed', failure: toFailure(error) });

try {
  const path = await prepareSideThread();
  const module = (await import(pathToFileURL(path).href)) as { default?: { default?: unknown } };
  // A module that was compiled to CommonJS has its exports one level down.
  const auth = authOf(module, module.default, module.default?.default);
  const ask = async (): Promise<void> =>
    post({ type: 'token', token: readToken(await callClean(() => auth?.()), Date.now()) });
  port.on('message', () => void ask().catch(fail));
  post({ type: 'loaded', hasHook: auth !== undefined });
} catch (error) {
  fail(error);
}
