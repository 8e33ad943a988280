import { expect } from 'vitest';
import { deadLetters, readTopic } from './read-topic.js';
import { until } from './scenario.js';
import { service } from './service.js';

export const reserved = (output) => [...output.matchAll(/Reserved (\d+) of/g)].map(([, quantity]) => Number(quantity));

/** Each order has its own quantity, counting up. One of 0 is invalid. */
export const produceOrders = (s, from, to) =>
  s.produce(to - from + 1, {
    keys: 2,
    make: (i) => ({ value: JSON.stringify({ product: 'kettle', quantity: from + i }) }),
  });

/** Starts the built example, and waits until its health check passes. */
export async function startExample(s, dir, main = 'dist/main.js') {
  const env = { KAFKA_BOOTSTRAP_SERVERS: s.servers, KAFKA_GROUP_ID: s.group, ORDERS_TOPIC: s.topic, PORT: '0' };
  const running = service(dir, [main], env);
  const [, url] = await until('HTTP', () => /Listening at (http:[/\d.:]+)/.exec(running.output));
  await until('the health check', async () => (await fetch(`${url}/health`)).ok);
  return Object.assign(running, { url });
}

export async function stopExample(running) {
  running.child.kill('SIGTERM');
  // Nest raises the signal again when its hooks have run.
  expect(await running.exited).toBe('SIGTERM');
}

/** What the example must do on any transport. It ends with the orders 1 to 3 reserved, and the service stopped. */
export async function expectNestService(s, dir, main) {
  const dead = await deadLetters(s);
  const rejected = await s.createTopic(`${s.topic}.rejected`);
  const running = await startExample(s, dir, main);
  const post = async (order) => {
    const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(order) };
    return (await fetch(`${running.url}/orders`, request)).status;
  };

  expect(await post({ product: 'kettle', quantity: 'many' })).toBe(400);
  expect(await post({ product: 'kettle', quantity: 1 })).toBe(202);
  expect((await readTopic(s, s.topic)).map(({ key, value }) => `${key} ${value}`)).toEqual([
    'kettle {"product":"kettle","quantity":1}',
  ]);
  await produceOrders(s, 0, 0);
  await produceOrders(s, 2, 3);
  await s.caughtUp();
  await stopExample(running);

  expect(reserved(running.output).sort()).toEqual([1, 2, 3]);
  const timed = [...running.output.matchAll(/Handled (\S+) in/g)].map(([, place]) => place);
  expect(timed.sort()).toEqual([0, 2, 3].map((offset) => `${s.topic}:0:${offset}`));
  expect((await readTopic(s, rejected)).map(({ value }) => JSON.parse(value))).toEqual([
    { offset: '1', problems: ['quantity must not be less than 1'] },
  ]);
  expect(await dead.read()).toEqual([]);
  expect(running.output).toContain('Closed after 3 entries');
}
