import { readJob, type Job } from '../job.js';
import { createHandle, type Handle } from './handler.js';

/** Keylane's default. */
export const COMMIT_INTERVAL_MS = 1000;
/** Keylane's default. A fetch is answered as soon as there is a record, however long it may wait. */
export const FETCH_WAIT_MS = 100;

/** `start` consumes, waits whenever `handle` returns a promise, and returns what commits and leaves the group. */
export async function runPeer(start: (job: Job, handle: Handle) => Promise<() => Promise<unknown>>): Promise<void> {
  const job = readJob();
  const handle = createHandle(job);
  const stop = await start(job, job.chained ? chainPerKey(handle, job.concurrency) : handle);
  // No process.exit: kafka-crab-js leaves its group only when Node disposes of it.
  process.on('SIGTERM', () => void stop());
}

/** Key order as it is written by hand. It makes the client wait while `limit` records are unfinished. */
function chainPerKey(handle: Handle, limit: number): Handle {
  const tails = new Map<string, Promise<void>>();
  const idle = Promise.resolve();
  let unfinished = 0;
  let room: Promise<void> | undefined;
  let makeRoom: (() => void) | undefined;
  return (partition, offset, key, value, header) => {
    const lane = key.toString('latin1');
    const tail: Promise<void> = (tails.get(lane) ?? idle).then(async () => {
      const running = handle(partition, offset, key, value, header);
      if (running) await running;
      if (tails.get(lane) === tail) tails.delete(lane);
      if (--unfinished >= limit) return;
      makeRoom?.();
      room = makeRoom = undefined;
    });
    tails.set(lane, tail);
    if (++unfinished >= limit) return (room ??= new Promise((resolve) => (makeRoom = resolve)));
  };
}
