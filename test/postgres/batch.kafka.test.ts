import fc from 'fast-check';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { PermanentError, RetryLaterError } from '../../src/handler/index.js';
import { DUPLICATE_MARK } from '../../src/handler/marks.js';
import { createRecord, runBatch, runHandler } from '../../src/handler/testing.js';
import { claimsTableSql, idempotent, idempotentBatch } from '../../src/postgres/index.js';
import { startPostgres, throughPgBouncer } from '../support/postgres.js';
import { until } from '../support/scenario.js';

let postgres;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres?.close());

async function database() {
  const db = await postgres.database();
  await db.rows('CREATE TABLE effects (n serial, id text)');
  const column = async (text) => (await db.rows(text)).map((row) => Object.values(row)[0]);
  return {
    ...db,
    column,
    effects: () => column('SELECT id FROM effects ORDER BY n'),
    claims: () => column('SELECT id FROM keylane_claims ORDER BY id'),
    blocked: () => column("SELECT pid FROM pg_stat_activity WHERE wait_event = 'transactionid'"),
  };
}

const event = (id, fields = {}) => createRecord({ ...fields, headers: { 'event-id': id, ...fields.headers } });
/** `a1` has the key `a`. */
const events = (...ids) => ids.map((id) => event(id, { key: id[0] }));
const many = (count) => Array.from({ length: count }, (_, i) => `e${i}`);
const idsOf = (records) => records.map(({ id }) => id);
const write = (records, { db }) => db.query('INSERT INTO effects (id) SELECT unnest($1::text[])', [idsOf(records)]);
const failure = (promise) =>
  promise.then(
    () => expect.unreachable('the batch finished'),
    (error) => error,
  );

async function run(handler, records, options) {
  const { processed, duplicates, failed, waiting } = await runBatch(handler, records, options);
  const lists = { processed, duplicates, failed: failed.map(({ record }) => record), waiting };
  return Object.fromEntries(Object.entries(lists).flatMap(([name, list]) => (list[0] ? [[name, idsOf(list)]] : [])));
}

function statementsOf(pool) {
  const statements = [];
  pool.on('connect', (client) => {
    const query = client.query.bind(client);
    client.query = (text, ...rest) => (statements.push(text), query(text, ...rest));
  });
  return statements;
}

function latch() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

describe('claims', () => {
  test('the function gets only new records, in order, and is not called when there is none', async () => {
    const db = await database();
    const effect = vi.fn(write);
    const handler = idempotentBatch({ pool: db.pool() }, effect);
    expect(await run(handler, events('c', 'a', 'c'))).toEqual({ processed: ['c', 'a'], duplicates: ['c'] });
    expect(await run(handler, events('d', 'a', 'b'))).toEqual({ processed: ['d', 'b'], duplicates: ['a'] });
    expect(await run(handler, events('b', 'c', 'b'))).toEqual({ duplicates: ['b', 'c', 'b'] });
    expect(effect).toHaveBeenCalledTimes(2);
    expect(await db.effects()).toEqual(['c', 'a', 'd', 'b']);
  });

  test('an id counts once in each group and topic, and a dead letter under its first topic', async () => {
    const db = await database();
    const letter = event('a', { topic: 'dead', headers: { 'keylane-topic': 'other' } });
    const records = [event('a'), event('a', { topic: 'other' }), letter, event('a', { group: 'other' })];
    const handler = idempotentBatch({ pool: db.pool() }, write);
    expect((await runBatch(handler, records)).duplicates.map(({ topic }) => topic)).toEqual(['dead']);
    const { processed } = await runBatch(handler, [event('a', { topic: 'third' }), event('a')]);
    expect(processed.map(({ topic }) => topic)).toEqual(['third']);
  });

  test("they are the same as idempotent's, whatever the id", async () => {
    const db = await database();
    const options = { pool: db.pool(), id: (record) => record.json().id };
    const [single, batch] = [idempotent(options, () => undefined), idempotentBatch(options, () => undefined)];
    const ids = ['x'.repeat(513), 'sha256:0', 'a\0b', 'a\0c', 'NULL', '{a,"b"}', "\\'; --", ' ', 'É', 'é', 7];
    const recordsIn = (topic) => ids.map((id) => createRecord({ topic, value: JSON.stringify({ id }) }));
    for (const record of recordsIn('one')) await runHandler(single, record);
    const { duplicates, processed } = await runBatch(batch, [...recordsIn('one'), ...recordsIn('two')]);
    expect([duplicates.length, processed.length]).toEqual([ids.length, ids.length]);
    for (const record of recordsIn('two')) expect((await runHandler(single, record)).outcome).toBe('duplicate');
  });

  test('batches that want the same ids in opposite orders do not deadlock', async () => {
    const db = await database();
    await db.rows(claimsTableSql());
    const holder = await db.pool().connect();
    await holder.query("BEGIN; INSERT INTO keylane_claims VALUES ('test', 'test', 'm')");
    const handler = idempotentBatch({ pool: db.pool() }, write);
    const both = Promise.all([run(handler, events('a', 'm', 'z')), run(handler, events('z', 'm', 'a'))]);
    await until('both to wait', async () => (await db.blocked()).length === 2);
    await holder.query('ROLLBACK');
    holder.release();
    await both;
    expect((await db.effects()).sort()).toEqual(['a', 'm', 'z']);
  });

  test('a claim that an open transaction holds makes the batch wait, uncharged', async () => {
    const db = await database();
    const [written, thawed] = [latch(), latch()];
    const frozen = idempotentBatch({ pool: db.pool() }, () => (written.open(), thawed));
    const first = run(frozen, events('a1'));
    await written;
    const error = await failure(run(idempotentBatch({ pool: db.pool() }, write), events('a1', 'a2')));
    expect(error).toBeInstanceOf(RetryLaterError);
    expect(error.message).toContain('another open transaction');
    thawed.open();
    await first;
    expect([await db.claims(), await db.effects()]).toEqual([['a1'], []]);
  });

  test('the number of statements does not grow with the batch: new, repeated or renewed', async () => {
    const db = await database();
    const pool = db.pool();
    const statements = statementsOf(pool);
    const handler = idempotentBatch({ pool }, () => undefined);
    const count = async (ids) => {
      statements.length = 0;
      await run(handler, events(...ids));
      return statements.length;
    };
    await count(['first']);
    expect(await count(many(1000))).toBe(3);
    expect(await count(many(1000))).toBe(await count(['first']));
    await db.rows("UPDATE keylane_claims SET claimed_at = now() - interval '5 days'");
    expect(await count(many(1000))).toBe(await count(['first']));
  });

  test('duplicates are found after a long run of batches that had none, and the lock timeout is given back', async () => {
    const db = await database();
    const pool = db.pool({ max: 1, lock_timeout: 7000 });
    const statements = statementsOf(pool);
    const timeouts = new Set();
    const handler = idempotentBatch({ pool }, async (records, context) => {
      timeouts.add((await context.db.query('SHOW lock_timeout')).rows[0].lock_timeout);
      await write(records, context);
    });
    const failedTries = () => statements.filter((text) => text === 'ROLLBACK').length;
    for (const round of ['x', 'y']) {
      for (const id of many(20)) await run(handler, events(round + id));
      const outcome = await run(handler, events(`${round}1`, `${round}e19`, `${round}2`));
      expect(outcome).toEqual({ processed: [`${round}1`, `${round}2`], duplicates: [`${round}e19`] });
      expect(failedTries()).toBe(1);
    }
    expect(await db.effects()).toEqual(['x', 'y'].flatMap((round) => [...many(20), 1, 2].map((id) => round + id)));
    expect([...timeouts]).toEqual(['7s']);
  });

  test('bad options and the wrong helper are refused by name', async () => {
    const pool = new pg.Pool();
    expect(() => idempotentBatch({}, write)).toThrow('idempotentBatch() needs a pool');
    expect(() => idempotentBatch({ pool, tabel: 'a' }, write)).toThrow('not an option of idempotentBatch()');
    expect(() => idempotentBatch({ pool, retention: 30 }, write)).toThrow('with a unit');
    expect(() => idempotentBatch({ pool })).toThrow('second argument');
    const handler = idempotentBatch({ pool }, write);
    await expect(runHandler(handler, event('a'))).rejects.toThrow('runBatch()');
    await expect(runBatch(idempotent({ pool }, write), events('a'))).rejects.toThrow('idempotentBatch()');
    await expect(handler(events('a'), { fail() {} })).rejects.toThrow('context itself');
  });
});

describe('fail', () => {
  const failing = (isBad) => async (records, context) => {
    await write(records, context);
    for (const record of records.filter(isBad)) context.fail(record, new PermanentError(record.id));
  };

  test('leaves no claim and no effect of the record, or of the later ones in its lane', async () => {
    const db = await database();
    const pool = db.pool({ max: 1 });
    await run(idempotentBatch({ pool }, write), events('a4', 'b1'));
    const handler = idempotentBatch(
      { pool },
      failing(({ id }) => id === 'a2'),
    );
    const records = events('a1', 'b1', 'a2', 'b2', 'a3', 'a4');
    expect(await run(handler, records)).toEqual({
      processed: ['a1', 'b2'],
      duplicates: ['b1'],
      failed: ['a2'],
      waiting: ['a3', 'a4'],
    });
    expect(await db.effects()).toEqual(['a4', 'b1', 'a1', 'b2']);
    expect(await db.claims()).toEqual(['a1', 'a4', 'b1', 'b2']);
    expect((await runBatch(handler, events('a2'))).failed[0].error).toEqual(new PermanentError('a2'));
  });

  test("a repeat of a failed record's id runs in its place, and is no duplicate", async () => {
    const db = await database();
    const handler = idempotentBatch(
      { pool: db.pool() },
      failing(({ key }) => `${key}` !== 'good'),
    );
    const repeats = (id, ...keys) => keys.map((key) => event(id, { key }));
    expect(await run(handler, repeats('x', 'bad', 'bad', 'worse'))).toEqual({ failed: ['x', 'x'], waiting: ['x'] });
    expect(await run(handler, repeats('y', 'bad', 'good'))).toEqual({ failed: ['y'], processed: ['y'] });
    expect([await db.claims(), await db.effects()]).toEqual([['y'], ['y']]);
  });

  test('an id() that throws fails only its record', async () => {
    const db = await database();
    const id = (record) => (record.id === 'a2' ? record.json() : record.id === 'c1' ? '' : record.id);
    const effect = vi.fn(write);
    const { failed, waiting } = await runBatch(
      idempotentBatch({ pool: db.pool(), id }, effect),
      events('a1', 'a2', 'a3', 'b1', 'c1'),
    );
    expect(failed.map(({ error }) => error.name)).toEqual(['PermanentError', 'TypeError']);
    expect([idsOf(waiting), await db.claims(), effect.mock.calls.length]).toEqual([['a3'], ['a1', 'b1'], 1]);
  });

  test('may follow a failed statement, and the function may reorder its records', async () => {
    const db = await database();
    const handler = idempotentBatch({ pool: db.pool() }, async (records, { db, fail }) => {
      for (const record of records.reverse()) {
        try {
          await db.query('INSERT INTO effects (id) VALUES ($1::int)', [record.id]);
        } catch (error) {
          return fail(record, error);
        }
      }
    });
    expect(await run(handler, events('x', '1', 'y', '2'))).toEqual({ processed: ['1', '2'], failed: ['x', 'y'] });
    expect(await db.effects()).toEqual(['2', '1']);
  });

  test('whatever fails and repeats, the claims and the effects are those of the processed records', async () => {
    const db = await database();
    const handler = idempotentBatch(
      { pool: db.pool() },
      failing((record) => record.json()),
    );
    const fields = fc.tuple(fc.nat(9), fc.constantFrom('a', 'b', 'c', null), fc.nat(3));
    const batches = fc.array(fc.array(fields, { minLength: 1, maxLength: 12 }), { minLength: 1, maxLength: 3 });
    await run(handler, [event('first', { value: 'false' })]);
    const property = fc.asyncProperty(batches, async (drawn) => {
      await db.rows('DELETE FROM effects; DELETE FROM keylane_claims');
      const applied = [];
      for (const batch of drawn) {
        const records = batch.map(([id, key, luck]) => event(`${id}`, { key, value: `${luck === 0}` }));
        const { processed, duplicates, failed } = await runBatch(handler, records);
        applied.push(...idsOf(processed));
        expect(applied).toEqual(expect.arrayContaining(idsOf(duplicates)));
        expect(failed.filter(({ record }) => !record.json())).toEqual([]);
        expect(processed.filter((record) => record.json())).toEqual([]);
      }
      expect([await db.effects(), await db.claims()]).toEqual([applied, applied.toSorted()]);
    });
    await fc.assert(property, { seed: 1, numRuns: 150 });
  });
});

describe('the transaction', () => {
  test.each([
    ['a throw', () => Promise.reject(new RangeError('bad')), RangeError],
    ['a refused produce', (_, { produce }) => void produce({ topic: 'out' }), TypeError],
    ['a lost connection', (_, { db }) => db.query('SELECT pg_terminate_backend(pg_backend_pid())'), RetryLaterError],
  ])('%s keeps nothing, and marks no duplicate', async (_, then, type) => {
    const db = await database();
    const handler = idempotentBatch({ pool: db.pool() }, async (records, context) => {
      await write(records, context);
      await then(records, context);
    });
    const records = events('a', 'b', 'a');
    expect(await failure(run(handler, records))).toBeInstanceOf(type);
    expect(records.filter((record) => record[DUPLICATE_MARK])).toEqual([]);
    expect([await db.claims(), await db.effects()]).toEqual([[], []]);
  });

  test("the function has the connection's own settings, with duplicates and through PgBouncer too", async () => {
    const db = await database();
    const pool = db.pool({ connectionString: await throughPgBouncer(db.url) });
    const names = ['lock_timeout', 'enable_sort', 'jit'];
    const read = async (client) =>
      (await client.query('SELECT current_setting(unnest) FROM unnest($1::text[])', [names])).rows;
    const seen = [];
    const handler = idempotentBatch({ pool }, async (_, { db }) => seen.push(await read(db)));
    await run(handler, events('a'));
    await run(handler, events('a', 'b'));
    expect(seen).toEqual([await read(pool), await read(pool)]);
  });
});

describe('retention', () => {
  async function aged(days) {
    const db = await database();
    await db.rows(`${claimsTableSql()} INSERT INTO keylane_claims
      SELECT 'test', 'test', 'e' || n, now() - interval '${days} days' FROM generate_series(0, 499) n`);
    const where = (condition) => db.column(`SELECT id FROM keylane_claims WHERE ${condition} ORDER BY id`);
    return { ...db, where };
  }

  test('duplicates renew their claims by age, with the documented rights, beside new records', async () => {
    const db = await aged(1);
    await db.rows(`CREATE ROLE replayer LOGIN; GRANT SELECT, INSERT, DELETE ON keylane_claims TO replayer;
      UPDATE keylane_claims SET claimed_at = now() - interval '5 days' WHERE id IN ('e1', 'e8');
      UPDATE keylane_claims SET claimed_at = now() - interval '20 days' WHERE id IN ('e2', 'e9')`);
    const handler = idempotentBatch({ pool: db.pool({ user: 'replayer' }) }, () => undefined);
    const old = event('old', { timestamp: Date.now() - 21 * 86_400_000 });
    expect(await run(handler, [...events('e0', 'e1', 'new', 'e2'), old])).toEqual({
      processed: ['new', 'old'],
      duplicates: ['e0', 'e1', 'e2'],
    });
    expect(await db.where("claimed_at > now() - interval '1 hour'")).toEqual(['e1', 'e2', 'new', 'old']);
    expect(await db.where('claimed_at > now()')).toEqual(['e2', 'old']);
  });

  test('batches that race to renew the same claims lose none', async () => {
    const db = await aged(20);
    const handler = idempotentBatch({ pool: db.pool() }, write);
    const batches = [0, 1, 2, 3, 4, 5].map((i) => [...(i % 2 ? many(500) : many(500).reverse()), `a${i}`, 'z']);
    await Promise.all(batches.map((ids) => run(handler, events(...ids))));
    expect((await db.effects()).sort()).toEqual(['a0', 'a1', 'a2', 'a3', 'a4', 'a5', 'z']);
    expect((await db.where('claimed_at > now()')).length).toBe(500);
  });

  test('a role that may not delete still gets its new records', async () => {
    const db = await aged(20);
    await db.rows('CREATE ROLE keeper LOGIN; GRANT SELECT, INSERT ON keylane_claims TO keeper');
    const handler = idempotentBatch({ pool: db.pool({ user: 'keeper' }) }, () => undefined);
    expect(await run(handler, events('e0', 'new'))).toEqual({ processed: ['new'], duplicates: ['e0'] });
    expect(await db.where("claimed_at > now() - interval '1 hour'")).toEqual(['new']);
  });

  test('claims are found by their keys, in a topic that the planner knows nothing of', async () => {
    const db = await aged(20);
    const plans = [];
    const options =
      '-c session_preload_libraries=auto_explain -c auto_explain.log_min_duration=0 -c auto_explain.log_level=notice';
    const pool = db.pool({ options });
    pool.on('connect', (client) => client.on('notice', ({ message }) => plans.push(message)));
    await run(idempotentBatch({ pool }, write), events(...many(100)));
    const scans = plans.join().match(/(Seq|Index|Tid|Heap) Scan (using|on) keylane_claims\w*/g);
    expect(scans[0]).toBe('Index Scan using keylane_claims_pkey');
  });

  test('new claims set off the pruning of each topic in the batch', async () => {
    const db = await aged(20);
    await db.rows("UPDATE keylane_claims SET topic = 'other' WHERE id < 'e3'");
    const { setTimeout } = globalThis;
    const spy = vi
      .spyOn(globalThis, 'setTimeout')
      .mockImplementation((task, delayMs, ...rest) => setTimeout(task, delayMs === 10_000 ? 0 : delayMs, ...rest));
    onTestFinished(() => spy.mockRestore());
    const handler = idempotentBatch({ pool: db.pool({ idleTimeoutMillis: 0 }), retention: '14d' }, write);
    await run(handler, [event('a'), event('b', { topic: 'other' })]);
    await until('the old claims to go', async () => (await db.claims()).length <= 2);
    expect(await db.claims()).toEqual(['a', 'b']);
  });
});
