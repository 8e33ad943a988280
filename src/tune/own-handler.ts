import type { Env } from '../config/environment.js';
import { SettingsError } from '../config/settings.js';
import type { Scratch } from '../harness/scratch.js';
import { until } from '../harness/until.js';
import { overriding, scratchEnv, STAND_IN_ENV } from '../harness/user-settings.js';
import { WorkerHandle } from '../harness/worker-handle.js';

const LOAD_MS = 120_000;
const NOT_TUNABLE =
  'keylane tune takes a handler with handle(). Routes would keep their own concurrency and write to their real dead-letter topics, and KEYLANE_CONCURRENCY does not apply to batches';

/** Refuses a module that the trials cannot tune. Only a worker can tell, so one starts on a topic that is empty. */
export async function checkOwnHandler(scratch: Scratch, env: Env): Promise<void> {
  const changes = {
    ...scratchEnv(scratch.group('check')),
    ...STAND_IN_ENV,
    KEYLANE_TOPICS: await scratch.topic('check', 1),
  };
  const worker = new WorkerHandle(overriding(env, { ...changes, KEYLANE_WORKERS: '1' }));
  try {
    await until(
      'the handler to load',
      () => scratch.signal.aborted || worker.status !== undefined || worker.events('started').length,
      LOAD_MS,
    );
    const [started] = worker.events('started');
    const routed =
      worker.events('bad-settings').length > 0 || (Array.isArray(started?.routes) && started.routes.length > 0);
    if (routed || started?.batches === true) throw new SettingsError([NOT_TUNABLE]);
  } finally {
    await worker.stop();
  }
}
