import { createRequire } from 'node:module';
import type { Worker } from 'node:worker_threads';
import { Piscina } from 'piscina';
import type { ThreadDeath } from '../core/common/index.js';
import type { Failure, ThreadTask } from '../protocol/messages.js';
import { messageOf } from '../protocol/thrown.js';

/**
 * Node gives a thread that runs out of heap 16 MB more in which to die. One collection of a larger young generation,
 * such as Node 24's, can need more than that, and then aborts the whole process. V8 uses a third of this at a time.
 */
const YOUNG_GENERATION_MB = 24;

export interface Death {
  cause: ThreadDeath;
  failure: Failure;
}

export interface Launched {
  /** Undefined when none could be started. */
  worker?: Pick<Worker, 'performance'> & { terminate(): unknown };
  /** Resolves when the thread has really stopped. */
  ended: Promise<Death>;
}

export type Launch = (task: ThreadTask) => Launched;

/**
 * Starts a thread, with a Piscina of its own. A shared one would replace threads with no backoff, and would keep the
 * task of one that dies while it boots waiting for ever.
 */
export function launch(task: ThreadTask, heapBytes: number | undefined): Launched {
  const piscina = new Piscina({
    filename: createRequire(import.meta.url).resolve('#thread'),
    minThreads: 0,
    maxThreads: 1,
    // The default would freeze an idle thread's timers and sockets.
    atomics: 'disabled',
    recordTiming: false,
    resourceLimits: {
      maxYoungGenerationSizeMb: YOUNG_GENERATION_MB,
      ...(heapBytes && { maxOldGenerationSizeMb: heapBytes / 2 ** 20 }),
    },
  });
  let death: Death | undefined;
  const onError = (error: unknown): void => void (death ??= deathOf(error));
  let running: Promise<unknown>;
  try {
    running = piscina.on('error', onError).run(task, { transferList: [task.port] });
  } catch (error) {
    // The system has no thread to give.
    return { ended: Promise.resolve(deathOf(error)) };
  }
  const [worker] = piscina.threads;
  running.catch((error: unknown) => {
    onError(error);
    void worker.terminate();
  });
  const ended = new Promise<Death>((resolve) => {
    worker.on('error', onError).once('exit', (code) => {
      resolve(death ?? deathBy('exit', `worker exited with code: ${code}`));
      void piscina.destroy();
    });
  });
  return { worker, ended };
}

export function deathBy(cause: ThreadDeath, message: string, stack?: string): Death {
  const failure: Failure = { kind: 'error', name: 'ThreadDied', message: `its thread died (${cause}): ${message}` };
  return { cause, failure: { ...failure, stack } };
}

function deathOf(error: unknown): Death {
  const { code, stack } = (error ?? {}) as Partial<NodeJS.ErrnoException>;
  const message = messageOf(error);
  return code === 'ERR_WORKER_OUT_OF_MEMORY'
    ? deathBy('out_of_memory', message)
    : deathBy('uncaught_error', message, stack);
}
