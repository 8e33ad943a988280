import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import { resolveRouting, type Routing } from '../config/routing.js';
import type { Settings } from '../config/settings.js';
import { addonPath } from '../kafka/addon.js';
import { createFate, endThread } from '../protocol/fate.js';
import type { Failure, ModuleTask, RouteDescription } from '../protocol/messages.js';

const LOAD_MS = 60_000;

/** Loads the handler in a thread, as a worker does. It throws a SettingsError for routes that a worker would refuse. */
export async function loadRouting(settings: Settings): Promise<Routing> {
  const { handlerPath: path = '', preloadPath } = settings;
  const task: ModuleTask = { path, preloadPath, addonPath };
  const workerData = { ...task, fate: createFate() };
  const worker = new Worker(createRequire(import.meta.url).resolve('#describe-thread'), { workerData });
  const exited = new AbortController();
  worker.once('exit', (code) => exited.abort(new Error(`its thread exited with code ${code}`)));
  const timer = setTimeout(() => exited.abort(new Error(`it was still loading after ${LOAD_MS / 1000} s`)), LOAD_MS);
  const answer = await once(worker, 'message', { signal: exited.signal }).then(
    ([message]) => message as RouteDescription[] | Failure,
    (error: Error) => (error.name === 'AbortError' ? error.cause : error) as Error,
  );
  clearTimeout(timer);
  worker.on('error', () => undefined).unref();
  endThread(workerData.fate, worker);
  if (!Array.isArray(answer)) throw new Error(`${path} does not load: ${answer.name}: ${answer.message}`);
  return resolveRouting(settings, answer);
}
