// Which call publishes stored events under exactly once. PostgreSQL is real, and each test chooses when Kafka commits.
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { RetryLaterError } from '../../src/handler/index.js';
import { relayBehind } from '../../src/handler/relay.js';
import { createRecord, runBatch, runHandler } from '../../src/handler/testing.js';
import { idempotent, idempotentBatch } from '../../src/postgres/index.js';
import { startPostgres } from '../support/postgres.js';

let postgres;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres?.close());

/** `a5` has the key `a`, and is at offset 5. */
const record = (id, fields) =>
  createRecord({ key: id[0], offset: Number(id.slice(1)), headers: { 'event-id': id }, ...fields });
const texts = (events) => events.map(({ value }) => `${Buffer.from(value)}`);

async function rig() {
  const db = await postgres.database();
  const pool = db.pool({ max: 1 });
  const bad = new Set();
  const effect = async (records, { produce, fail }) => {
    for (const each of [records].flat()) {
      await produce({ topic: 'out', key: each.key, value: each.id });
      if (bad.has(each.id)) fail(each, new Error('bad'));
    }
  };
  const [single, batch] = [idempotent({ pool }, effect), idempotentBatch({ pool }, effect)];
  const finished = new Set();
  const works = [];
  /** Resolves with the events that the call has kept, those that it has sent, and the records that it has failed. */
  const run = async (given, handler = batch) => {
    const records = given.map((each) => (typeof each === 'string' ? record(each) : each));
    const [kept, after] = [[], []];
    const keeper = {
      keep: async (event) => void kept.push(event),
      afterCommit: (work) => after.push(work),
      hasFinished: async (_, offset) => finished.has(offset),
      finishing: () => records,
      tieTo: () => undefined,
    };
    const result = await runBatch((all, context) => {
      relayBehind(context.produce).keeper = keeper;
      return handler(all, context);
    }, records);
    for (const { offset } of [...result.processed, ...result.duplicates]) finished.add(offset);
    works.push(...after);
    return { kept: texts(kept), sent: texts(result.produced), failed: result.failed.map(({ record }) => record.id) };
  };
  return {
    ...{ db, pool, bad, batch, single, run, finished },
    each: async (records, context) => void (await Promise.all(records.map((each) => single(each, context)))),
    commit: () => Promise.all(works.splice(0).map((work) => work())),
    crash: () => (finished.clear(), works.splice(0)),
    ids: async () =>
      (await db.rows('SELECT transaction_id FROM keylane_claims_outbox')).map((row) => row.transaction_id),
  };
}
const did = (fields) => ({ kept: [], sent: [], failed: [], ...fields });

test("a transaction's id names its lowest offset, and its rows stay until Kafka has committed", async () => {
  const { run, ids, commit } = await rig();
  const place = { group: 'billing', topic: 'orders', partition: 3 };
  const [low, high] = [0x1abcdef0123456, 2 ** 53 - 1];
  const records = [record('a1', { ...place, offset: high }), record('b2', { ...place, offset: low })];
  expect(await run(records)).toEqual(did({ kept: ['a1', 'b2'] }));
  const id = expect.stringMatching(/^db64a318-f4d7-8[\da-f]{3}-[89ab][\da-f]1a-bcdef0123456$/);
  expect(await ids()).toEqual([id, id]);
  expect(await run(records.slice(1))).toEqual(did({ kept: ['a1', 'b2'] }));
  await commit();
  expect(await ids()).toEqual([]);
});

test("a batch's other records wait for its carrier, and the rest of their batch does not", async () => {
  const { run, crash, each } = await rig();
  await run(['b2', 'a1', 'c3']);
  crash();
  expect(await run(['b2', 'b5', 'd4'])).toEqual(did({ kept: ['d4'], failed: ['b2'] }));
  await expect(run(['c3'], each)).rejects.toThrow(RetryLaterError);
  expect(await run(['a1', 'a6'])).toEqual(did({ kept: ['b2', 'a1', 'c3', 'a6'] }));
  expect(await run(['b2', 'b5', 'c3'])).toEqual(did({ kept: ['b5'] }));
});

test("a carrier waits for an older transaction's, whose events its own would overtake", async () => {
  const { run, crash } = await rig();
  await run(['a2']);
  await run(['b1', 'a3']);
  crash();
  expect(await run(['b1'])).toEqual(did({ failed: ['b1'] }));
  expect(await run(['a2', 'a3'])).toEqual(did({ kept: ['a2'], failed: ['a3'] }));
  expect(await run(['b1'])).toEqual(did({ kept: ['b1', 'a3'] }));
  crash();
  expect(await run(['b1', 'a2', 'a3'])).toEqual(did({ kept: ['a2', 'b1', 'a3'] }));
});

test('a carrier gives up on a higher offset that never finishes, and never on a lower one', async () => {
  const { run, crash, finished } = await rig();
  for (const batch of [['c1'], ['a9'], ['b2', 'd3']]) await run(batch);
  crash();
  let nowMs = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => nowMs);
  onTestFinished(() => clock.mockRestore());
  const afterMinute = () => ((nowMs += 60_000), run(['b2']));
  expect([await afterMinute(), await afterMinute()]).toEqual([did({ failed: ['b2'] }), did({ failed: ['b2'] })]);
  finished.add(1);
  expect([await afterMinute(), await afterMinute()]).toEqual([did({ failed: ['b2'] }), did({ kept: ['b2', 'd3'] })]);
});

test('a carrier keeps nothing while it is behind a record that has failed', async () => {
  const { run, crash, bad } = await rig();
  await run(['a2', 'b3']);
  crash();
  bad.add('a1');
  expect(await run(['a1', 'a2', 'b3', 'c4'])).toEqual(did({ kept: ['c4'], failed: ['a1', 'b3'] }));
  expect(await run(['a2', 'b3'])).toEqual(did({ kept: ['a2', 'b3'] }));
});

test('a repeated id keeps nothing, wherever it is, and one call keeps events once', async () => {
  const { run, crash, each, batch } = await rig();
  const twin = (fields) => record('a5', { key: 'other', ...fields });
  expect(await run(['a5', twin({ offset: 6 })], each)).toEqual(did({ kept: ['a5'] }));
  expect(await run([twin({ offset: 7 })])).toEqual(did());
  crash();
  for (const place of [{ offset: 4 }, { partition: 1, offset: 6 }]) expect(await run([twin(place)])).toEqual(did());
  const twice = (records, context) => batch(records, context).then(() => batch(records, context));
  expect(await run([twin({ offset: 6 }), 'a5'], twice)).toEqual(did({ kept: ['a5'] }));
});

test("a carrier's dead letter carries its events", async () => {
  const { run, crash } = await rig();
  await run(['a1', 'b2']);
  crash();
  const deadLetter = (id) => {
    const origin = { 'keylane-id': id, 'keylane-topic': 'test', 'keylane-partition': '0', 'keylane-offset': id[1] };
    return record(id, { topic: 'dead', offset: 70, headers: origin });
  };
  expect([await run([deadLetter('b2')]), await run([deadLetter('a1')])]).toEqual([did(), did({ kept: ['a1', 'b2'] })]);
});

test('workers with the setting on and off send what the others have stored', async () => {
  const { run, crash, batch, single, ids } = await rig();
  const refusing = { produce: () => Promise.reject(new Error('Kafka refused')) };
  await expect(runBatch(batch, [record('a1'), record('b2')], refusing)).rejects.toThrow('Kafka refused');
  expect(await run(['b2', 'b3', 'c4'])).toEqual(did({ sent: ['a1', 'b2'], kept: ['b3', 'c4'] }));
  crash();
  expect(texts((await runHandler(single, record('c4'))).produced)).toEqual(['b3', 'c4']);
  expect(await ids()).toEqual([]);
});

test('rows whose deletion has failed go with the next', async () => {
  const { db, run, commit, ids } = await rig();
  await run(['a1']);
  await db.rows('ALTER TABLE keylane_claims_outbox RENAME TO away');
  await expect(commit()).rejects.toThrow('cannot be deleted');
  await db.rows('ALTER TABLE away RENAME TO keylane_claims_outbox');
  await run(['a2']);
  await commit();
  expect(await ids()).toEqual([]);
});
