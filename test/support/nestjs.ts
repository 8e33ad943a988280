import { expect } from 'vitest';
import { deadLetters } from './read-topic.js';
import { until } from './scenario.js';
import { service } from './service.js';

export const reserved = (output) => [...output.matchAll(/Reserved (\d+) of/g)].map(([, quantity]) => Number(quantity));

/** The first order is bad, and each later one has its offset as its quantity. */
export async function produceOrders(s, count) {
  const dead = await deadLetters(s);
  await s.produce(count + 1, { keys: 4, make: (i) => ({ value: JSON.stringify({ product: 'kettle', quantity: i }) }) });
  return dead;
}

/** Runs the built example, and restarts it in the midst of its work. */
export async function expectNestService(s, dir) {
  const dead = await produceOrders(s, 400);
  const env = { KAFKA_BOOTSTRAP_SERVERS: s.servers, KAFKA_GROUP_ID: s.group, ORDERS_TOPIC: s.topic };
  const quantities = [];
  for (const wait of [
    (running) => until('some work', () => reserved(running.output).length > 20),
    () => s.caughtUp(),
  ]) {
    const running = service(dir, ['dist/main.js'], env);
    await until('the start', () => running.output.includes('Partitions assigned'));
    await wait(running);
    running.child.kill('SIGTERM');
    // Nest raises the signal again when its hooks have run.
    expect(await running.exited).toBe('SIGTERM');
    expect(running.output).toContain(`Closed after ${reserved(running.output).length} entries`);
    expect(running.output).not.toContain('the ledger is closed');
    quantities.push(...reserved(running.output));
  }
  expect(quantities.sort((a, b) => a - b)).toEqual(Array.from({ length: 400 }, (_, i) => i + 1));
  expect(await dead.offsets()).toEqual([0]);
}
