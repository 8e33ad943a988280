import { setTimeout as sleep } from 'node:timers/promises';
import { defineHandler, PermanentError } from 'keylane';

/** Stands in for a service that takes 20 to 100 ms an order. One order in 5,000 is empty. */
export default defineHandler(async (record, { signal }) => {
  const { items } = record.json<{ items: number }>();
  if (items === 0) throw new PermanentError('empty order');
  await sleep(20 + 80 * Math.random(), undefined, { signal });
});
