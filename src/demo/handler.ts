import { setTimeout as sleep } from 'node:timers/promises';
import { recorded } from '../harness/recorder.js';
import { PermanentError } from '../handler/errors.js';

export interface Order {
  customer: string;
  items: number;
  /** How long the warehouse takes over it. */
  waitMs: number;
}

export default recorded({
  async handle(record, { signal }) {
    const order = record.json<Order>();
    if (order.items === 0) throw new PermanentError('empty order');
    await sleep(order.waitMs, undefined, { signal });
  },
});
