import { test } from 'vitest';
import { runOrders } from '../support/orders.js';

test('the orders example ends with the exact stock and every confirmation, through crashes and a database restart', async () => {
  await runOrders({ orders: 2000, kills: 2, restarts: 1 });
});
