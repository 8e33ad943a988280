import { performance } from 'node:perf_hooks';
import type { Logger } from 'pino';
import { toFailure } from '../src/handler/failure.js';
import { markGuarded } from '../src/protocol/fate.js';
import { isSlab, type FromThread, type ThreadTask, type ToThread } from '../src/protocol/messages.js';
import type { ExportedRoute } from './exported-routes.js';
import { Server } from './server.js';
import type { SharedSetups } from './shared-setups.js';

/**
 * Does a thread's task on this thread, over the same port and shared memory, so that the pool and the core need not know.
 * It resolves once it has been told to exit.
 */
export function runOnCallersThread(
  task: ThreadTask,
  exported: readonly ExportedRoute[],
  setups: SharedSetups,
  log: Logger,
  setupThrew: (error: unknown) => void,
): { performance: typeof performance; terminate(): void; ended: Promise<void> } {
  const { port } = task;
  // Nothing is torn down to end it, so that is safe from the start.
  markGuarded(task.fate);
  const server = new Server(task, exported, log, setups.lifecycleOf);
  let over = false;
  let terminate = (): void => undefined;
  const ended = new Promise<void>((resolve) => {
    terminate = () => {
      over = true;
      resolve();
    };
  });
  port.on('message', (message: ToThread) => {
    if (!isSlab(message) && message.type === 'exit') terminate();
  });
  const begun = server.setUp().then(
    (isSetUp) => isSetUp && !over && server.serve(),
    (error: unknown) => {
      setupThrew(error);
      port.postMessage({ type: 'unusable', stage: 'setup', failure: toFailure(error) } satisfies FromThread);
    },
  );
  // A setup that was under way cannot be cut short, and what it opens would keep the process alive.
  Promise.all([begun, ended])
    .then(() => server.close())
    .catch((err: unknown) => log.error({ event: 'hook-failed', hook: 'teardown', err }, 'teardown failed'));
  return { performance, terminate, ended };
}
