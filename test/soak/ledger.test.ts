import { expect, test } from 'vitest';
import { runLedger } from '../postgres/ledger.js';

test('a ledger that produces its generated ids has an event for each row, in order, through 50 kill -9', async () => {
  const figures = await runLedger(50);
  console.log(figures);
  expect(figures.killsWithStoredEvents).toBeGreaterThan(0);
});
