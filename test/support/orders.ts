import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { startPostgres } from './postgres.js';
import { deadLetters, readTopic } from './read-topic.js';
import { scenario, until } from './scenario.js';

const example = (file) => fileURLToPath(new URL(`../../examples/orders/${file}`, import.meta.url));
const PRODUCTS = 200;
const RESEND_EVERY = 20;

/** Seeded orders, and what must come of them. Some products sell out, so the result depends on the order too. */
function plan(count) {
  let seed = 1;
  const below = (bound) => (seed = (seed * 48_271) % 2_147_483_647) % bound;
  const initial = {};
  for (let i = 0; i < PRODUCTS; i++) initial[`p${i}`] = Math.round((count / PRODUCTS) * (2 + (i % 4)));
  const stock = { ...initial };
  const confirmations = {};
  const sends = [];
  for (let i = 0; i < count; i++) {
    const order = { order: `o${i}`, product: `p${below(PRODUCTS)}`, quantity: 1 + below(5) };
    const reserved = stock[order.product] >= order.quantity;
    if (reserved) stock[order.product] -= order.quantity;
    confirmations[`o${i}/confirmation`] = { ...order, status: reserved ? 'reserved' : 'refused' };
    sends.push({ at: i, order });
    if (i % RESEND_EVERY === 0) sends.push({ at: i + below(count - i) + 0.5, order });
  }
  return { initial, stock, confirmations, sends: sends.sort((a, b) => a.at - b.at).map(({ order }) => order) };
}

/** Runs examples/orders in two workers through faults that are spread over its progress, and checks the outcome. */
export async function runOrders({ orders, kills, restarts }) {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const db = await postgres.database();
  const s = await scenario({ partitions: 6 });
  const dead = await deadLetters(s);
  const out = await s.createTopic(`${s.topic}.confirmations`, 3);
  const { initial, stock, confirmations, sends } = plan(orders);
  await db.rows(readFileSync(example('schema.sql'), 'utf8'));
  await db.rows('TRUNCATE stock');
  await db.rows('INSERT INTO stock SELECT key, value::integer FROM json_each_text($1)', [initial]);

  const start = (member) =>
    s.worker({
      env: {
        ...dead.env,
        KEYLANE_HANDLER: example('handler.ts'),
        KEYLANE_CONCURRENCY: '32',
        KEYLANE_COMMIT_INTERVAL: '1s',
        KAFKA_GROUP_INSTANCE_ID: `member-${member}`,
        DATABASE_URL: db.url,
        CONFIRMATIONS_TOPIC: out,
      },
    });
  const workers = [start(0), start(1)];
  const working = (worker) =>
    until(`${worker.name} to have partitions`, () => worker.events('ownership').some(({ assigned }) => assigned[0]));
  const claimed = () =>
    db.rows('SELECT count(*)::integer FROM keylane_claims').then(
      ([{ count }]) => count,
      () => 0,
    );
  const startedMs = performance.now();
  const faults = kills + restarts;
  const portion = Math.ceil(sends.length / faults);
  let killed = 0;
  let restarted = 0;
  let struckBusy = 0;
  // Each portion is sent when both workers are up, so that the fault which follows finds records running.
  for (let fault = 0; fault < faults; fault++) {
    await Promise.all(workers.map(working));
    const before = await claimed();
    const next = sends.slice(fault * portion, (fault + 1) * portion);
    await s.produce(next.length, {
      make: (i) => {
        const { order, ...value } = next[i];
        return { key: value.product, value: JSON.stringify(value), headers: { 'event-id': order } };
      },
    });
    const sent = new Set(sends.slice(0, (fault + 1) * portion)).size;
    let progress = 0;
    await until('progress', async () => (progress = await claimed()) >= before + (sent - before) / 3);
    if (progress < sent) struckBusy++;
    if (restarted < restarts && fault >= Math.floor(((restarted + 1) * faults) / (restarts + 1))) {
      await postgres.restart(restarted++ % 2 === 0 ? 'immediate' : 'fast');
    } else {
      const member = killed++ % 2;
      expect(await workers[member].stop('SIGKILL')).toBe('SIGKILL');
      workers[member] = start(member);
    }
  }
  await s.caughtUp(600_000);
  const seconds = Math.round((performance.now() - startedMs) / 1000);

  const rows = await db.rows('SELECT product, available FROM stock');
  expect(Object.fromEntries(rows.map(({ product, available }) => [product, available]))).toEqual(stock);
  expect(await claimed()).toBe(orders);
  expect(await db.rows('TABLE keylane_claims_outbox')).toEqual([]);
  const read = await readTopic(s, out, 3);
  const wrong = read.filter(({ text, value }) => `${value}` !== JSON.stringify(confirmations[text['event-id']]));
  expect(wrong.slice(0, 5).map(({ value }) => `${value}`)).toEqual([]);
  expect(new Set(read.map(({ text }) => text['event-id'])).size).toBe(orders);
  expect(await dead.read()).toEqual([]);
  expect(s.workers.flatMap((worker) => worker.events('thread-died'))).toEqual([]);
  expect({ killed, restarted }).toEqual({ killed: kills, restarted: restarts });
  expect(await Promise.all(workers.map((worker) => worker.stop()))).toEqual([0, 0]);
  return {
    orders,
    sentTwice: sends.length - orders,
    refused: Object.values(confirmations).filter(({ status }) => status === 'refused').length,
    killed,
    restarted,
    faultsWithWorkLeft: struckBusy,
    repeatedConfirmations: read.length - orders,
    seconds,
  };
}
