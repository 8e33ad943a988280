import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { PermanentError, RetryLaterError } from 'keylane';
import { createRecord, runBatch } from 'keylane/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import handler from '../../examples/cdc/handler.js';
import { startPostgres } from '../support/postgres.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario } from '../support/scenario.js';

const example = (file) => fileURLToPath(new URL(`../../examples/cdc/${file}`, import.meta.url));

let postgres;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres?.close());

async function replica() {
  const db = await postgres.database();
  await db.rows(readFileSync(example('schema.sql'), 'utf8'));
  const state = db.pool();
  return {
    ...db,
    run: (changes) => runBatch(handler, changes.map(createRecord), { state }),
    names: async () => Object.fromEntries((await db.rows('TABLE customers')).map(({ id, name }) => [id, name])),
  };
}

/** With no `op`, a tombstone. */
function change(id, op, name, wrapped = false) {
  const text = (payload) => JSON.stringify(wrapped ? { schema: { type: 'struct' }, payload } : payload);
  const envelope = { before: op === 'd' ? { id } : null, after: op === 'd' ? null : { id, name, email: null }, op };
  return { key: text({ id }), value: op ? text(envelope) : null };
}

test.each([false, true])("a row's last change in a batch decides (schema wrapper: %s)", async (wrapped) => {
  const db = await replica();
  const run = (...changes) => db.run(changes.map(([id, op, name]) => change(id, op, name, wrapped)));
  await run([1, 'r', 'read'], [2, 'r', 'read'], [3, 'r', 'read'], [4, 'r', 'read'], [5, 'c', 'old'], [5, 'u', 'new']);
  await run([1, 'd'], [1], [1, 'c', 'back'], [2, 'u', 'doomed'], [2, 'd'], [3], [6, 'c', 'brief'], [6, 'd'], [7, 'd']);
  expect(await db.names()).toEqual({ 1: 'back', 4: 'read', 5: 'new' });
});

test('a bad record fails alone, and the later changes of its row are not written', async () => {
  const db = await replica();
  const bad = [
    { ...change(1), value: '{' },
    change(2, 'x', 'name'),
    change(3, 'u', 7),
    change(2 ** 53, 'c', 'name'),
    { ...change(4), value: '{"op":"c"}' },
    { key: null, value: '{"op":"t"}' },
    { key: 'text', value: null },
  ];
  const { failed, waiting } = await db.run([change(1, 'c', 'a'), ...bad, change(1, 'u', 'b'), change(9, 'c', 'c')]);
  expect(failed.map(({ error }) => error instanceof PermanentError)).toEqual(bad.map(() => true));
  expect([waiting.length, await db.names()]).toEqual([1, { 1: 'a', 9: 'c' }]);
});

test('a refused row leaves its connection in the pool, and a server that takes no writes does not', async () => {
  const db = await replica();
  const state = db.pool({ max: 1 });
  const run = (name) => runBatch(handler, [createRecord(change(1, 'c', name))], { state }).catch((error) => error);
  expect(await run('a\0b')).toBeInstanceOf(PermanentError);
  expect(state.idleCount).toBe(1);
  await state.query('SET default_transaction_read_only = on');
  expect(await run('first')).toBeInstanceOf(RetryLaterError);
  await run('second');
  expect(await db.names()).toEqual({ 1: 'second' });
});

test("a row that PostgreSQL refuses is the record's fault, and a missing table is not", async () => {
  const db = await replica();
  await expect(db.run([change(1, 'c', 'a\0')])).rejects.toThrow(PermanentError);
  await db.rows('DROP TABLE customers');
  await expect(db.run([change(1, 'c', 'a')])).rejects.toThrow(RetryLaterError);
});

test('in a worker it ends with the source table, and dead-letters only the bad records', async () => {
  const [s, db] = [await scenario({ partitions: 3 }), await replica()];
  const dead = await deadLetters(s);
  const source = {};
  const changes = [];
  const bad = [];
  for (let i = 0, seed = 1; i < 6000; i++) {
    const id = (seed = (seed * 48_271) % 2_147_483_647) % 400;
    if (i % 1000 === 500) {
      bad.push(i % 2000 === 500 ? change(id, 'x', `bad ${i}`) : change(400 + i, 'c', `bad\0${i}`));
      changes.push(bad.at(-1));
    } else if (id in source && i % 5 === 0) {
      delete source[id];
      changes.push(change(id, 'd'), change(id));
    } else {
      changes.push(change(id, id in source ? 'u' : 'c', `name ${i}`));
      source[id] = `name ${i}`;
    }
  }
  await s.produce(changes.length, { make: (i) => changes[i] });
  const worker = s.worker({ env: { ...dead.env, KEYLANE_HANDLER: example('handler.ts'), DATABASE_URL: db.url } });
  await s.caughtUp();
  expect(await db.names()).toEqual(source);
  const values = (records) => records.map(({ value }) => `${value}`).sort();
  expect(values(await dead.read())).toEqual(values(bad));
  expect(await worker.stop()).toBe(0);
});
