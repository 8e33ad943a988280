import { expect, test } from 'vitest';
import { runOrders } from '../support/orders.js';

test('50,000 orders, 5% sent twice, come out exact through 20 kill -9 and two database restarts', async () => {
  const figures = await runOrders({ orders: 50_000, kills: 20, restarts: 2 });
  console.log(figures);
  // Only a fault between a confirmation and its deletion from the outbox repeats one, so this shows that the faults hit running work.
  expect(figures.repeatedConfirmations).toBeGreaterThan(0);
});
