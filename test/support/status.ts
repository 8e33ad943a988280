import { expect } from 'vitest';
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

/** Waits until the status, the metric and the log all say that these partitions are stalled for this cause. */
export async function stalled(worker, cause, names) {
  const status = await until(`a stall for the cause ${cause}`, async () => {
    const status = await statusOf(worker);
    const held = status.partitions.filter(({ holdup }) => holdup?.stalled && holdup.cause === cause);
    return held.length >= names.length && status;
  });
  expect(status.reason).not.toBe('none');
  expect(status.waits).toContainEqual(
    expect.objectContaining({ what: cause, stalled: true, sentence: expect.stringContaining(names[0]) }),
  );
  expect((await worker.scrape()).sum('keylane_stalled_partitions', { cause })).toBe(names.length);
  const lines = worker.events('stalled').filter((line) => line.cause === cause);
  expect(lines.flatMap(({ partitions }) => partitions).sort()).toEqual(names);
  return status;
}

export async function unstalled(worker) {
  await until('the stall to end', async () => (await worker.scrape()).sum('keylane_stalled_partitions') === 0);
  expect((await statusOf(worker)).waits.filter(({ stalled }) => stalled)).toEqual([]);
}
