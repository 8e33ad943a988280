import { until } from './scenario.js';

export async function statusOf(worker) {
  return (await worker.get('/status')).json();
}

/** Waits until the worker gives this reason, and returns that status. */
export async function explained(worker, reason, also = () => true) {
  let last;
  try {
    return await until(`the reason ${reason}`, async () => {
      last = await statusOf(worker);
      return last.reason === reason && also(last) && last;
    });
  } catch (cause) {
    throw new Error(`expected ${reason}, but the last status was ${JSON.stringify({ ...last, history: [] })}`, {
      cause,
    });
  }
}
