import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PermanentError, RetryLaterError } from '../../src/handler/index.js';
import { claimsTableSql, idempotent } from '../../src/handler/postgres.js';
import { createRecord, runHandler } from '../../src/handler/testing.js';
import { startPostgres } from '../support/postgres.js';
import { deadLetters, readTopic } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';

let postgres;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres?.close());

async function database() {
  const db = await postgres.database();
  await db.rows('CREATE TABLE effects (n serial, id text); CREATE TABLE latest (key text PRIMARY KEY, version int)');
  const column = async (text) => (await db.rows(text)).map((row) => Object.values(row)[0]);
  const sessions = (where) =>
    column(`SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND ${where}`);
  return { ...db, column, sessions, effects: () => column('SELECT id FROM effects ORDER BY n') };
}

const event = (id, fields = {}) => createRecord({ ...fields, headers: { 'event-id': id, ...fields.headers } });
const write = (record, { db }) => db.query('INSERT INTO effects (id) VALUES ($1)', [record.id]);
const outcome = async (handler, record) => (await runHandler(handler, record)).outcome;
const failure = (promise) =>
  promise.then(
    () => expect.unreachable('the record finished'),
    (error) => error,
  );

function latch() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

describe('claims', () => {
  test('an id has its effects once in each group and topic, however many deliveries race', async () => {
    const db = await database();
    const handler = idempotent({ pool: db.pool() }, write);
    const raced = await Promise.all(Array.from({ length: 20 }, () => outcome(handler, event('a'))));
    expect(raced.filter((each) => each === 'processed').length).toBe(1);
    expect(await outcome(handler, event('a', { group: 'other' }))).toBe('processed');
    expect(await outcome(handler, event('a', { topic: 'other' }))).toBe('processed');
    const letter = event('a', { topic: 'dead', headers: { 'keylane-id': 'a', 'keylane-topic': 'test' } });
    expect(await outcome(handler, letter)).toBe('duplicate');
    expect(await db.effects()).toEqual(['a', 'a', 'a']);
  });

  test('a table from the first version is still created, and its claims still hold', async () => {
    const db = await database();
    const fixture = readFileSync(new URL('../fixtures/claims-v1.sql', import.meta.url), 'utf8');
    expect(fixture).toContain(claimsTableSql());
    await db.rows(fixture);
    const handler = idempotent({ pool: db.pool() }, write);
    const scope = { group: 'billing', topic: 'orders' };
    const records = ['order-1', Buffer.from([255, 0]), 'x'.repeat(512), 'x'.repeat(513)].map((id) => event(id, scope));
    records.push(createRecord({ ...scope, partition: 3, offset: 42, timestamp: 1_700_000_000_000 }));
    for (const record of records) expect(await outcome(handler, record)).toBe('duplicate');
    expect(await outcome(handler, event('order-2', scope))).toBe('processed');
  });

  test('ids that are very long, hold a NUL, or look like SQL or a hash stay apart', async () => {
    const db = await database();
    const handler = idempotent({ pool: db.pool(), id: (record) => record.json().id }, () => undefined);
    const run = (id) => outcome(handler, createRecord({ value: JSON.stringify({ id }) }));
    const long = randomBytes(50_000).toString('hex');
    expect(await run(long)).toBe('processed');
    const [hash] = await db.column('SELECT id FROM keylane_claims');
    const ids = [`${long}!`, hash, 'a\0b', 'a\0c', "it's; --", 'É', 'é', 7];
    for (const id of ids) expect(await run(id)).toBe('processed');
    for (const id of [long, ...ids, '7']) expect(await run(id)).toBe('duplicate');
    for (const id of [undefined, null, '', {}, 2 ** 53, '\ud800']) await expect(run(id)).rejects.toThrow('id() must');
  });

  test('many threads that start at once create the table between them, under any name', async () => {
    const db = await database();
    await db.rows('CREATE SCHEMA "my app"');
    const handlers = Array.from({ length: 12 }, () =>
      idempotent({ pool: db.pool({ max: 1 }), table: 'my app.Order; claims' }, write),
    );
    await Promise.all(handlers.map((handler, i) => runHandler(handler, event(`e${i}`))));
    expect((await db.column('SELECT id FROM "my app"."Order; claims"')).length).toBe(12);
    expect((await db.column("SELECT indexname FROM pg_indexes WHERE schemaname = 'my app'")).length).toBe(2);
  });

  test('a role that may not create tables is told what to do, and works once a migration has run', async () => {
    const db = await database();
    await db.rows('CREATE ROLE modest LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC');
    const handler = idempotent({ pool: db.pool({ user: 'modest' }) }, () => undefined);
    const error = await failure(runHandler(handler, event('a')));
    expect(error).toBeInstanceOf(RetryLaterError);
    expect(error.message).toMatch(/permission denied.*claimsTableSql/);
    await db.rows(`${claimsTableSql()} GRANT SELECT, INSERT ON keylane_claims TO modest`);
    const lines = [];
    const log = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
    expect((await runHandler(handler, event('a'), { log })).outcome).toBe('processed');
    expect(await until('a warning', () => lines[0])).toMatchObject({ event: 'prune-failed', level: 40 });
  });

  test("old claims are pruned, but not young ones or another group's", async () => {
    const db = await database();
    await db.rows(`${claimsTableSql()}
      INSERT INTO keylane_claims SELECT 'test', 'test', n, now() - interval '49 hours' FROM generate_series(1, 3500) n;
      INSERT INTO keylane_claims VALUES ('test', 'test', 'young', now() - interval '47 hours'),
        ('other', 'test', 'foreign', now() - interval '1 year')`);
    const ids = () => db.column('SELECT id FROM keylane_claims ORDER BY id');
    await runHandler(idempotent({ pool: db.pool(), retention: 'forever' }, write), event('kept', { group: 'other' }));
    await runHandler(idempotent({ pool: db.pool(), retention: ' 2 Days ' }, write), event('new'));
    await until('the old claims to go', async () => (await ids()).length <= 4);
    expect(await ids()).toEqual(['foreign', 'kept', 'new', 'young']);
  });

  test.each([
    [{ pool: undefined }, 'needs a pool'],
    [{ retention: '30' }, 'with a unit'],
    [{ retention: 30 }, 'with a unit'],
    [{ retention: '-1d' }, 'with a unit'],
    [{ table: 'a.b.c' }, 'not a table name'],
    [{ table: '"a"' }, 'not a table name'],
    [{ table: 'x'.repeat(64) }, 'not a table name'],
    [{ id: 'event-id' }, 'must be a function'],
    [{ tabel: 'claims' }, 'tabel is not an option'],
  ])('the options %j are refused at once', async (options, message) => {
    const { Pool } = await import('pg');
    expect(() => idempotent({ pool: new Pool(), ...options }, write)).toThrow(message);
  });
});

describe('the transaction', () => {
  const refuse = () => Promise.reject(new Error('Kafka refused'));

  test.each([
    ['throws', () => Promise.reject(new PermanentError('bad')), 'bad'],
    ['swallows a failed statement', ({ db }) => db.query('SELECT 1/0').catch(() => 0), 'rolled everything back'],
    ['ignores a produce that fails', ({ produce }) => void produce({ topic: 't', value: '' }), 'Kafka refused'],
    ['catches a produce that fails', ({ produce }) => produce({ topic: 't', value: '' }).catch(() => 0), 'refused'],
    ['commits by itself', ({ db }) => db.query({ text: ' commit' }), 'COMMIT is not for the handler'],
    ['releases the client', ({ db }) => db.release(), 'not for the handler'],
  ])('a handler that %s leaves no claim and no effect', async (_, then, message) => {
    const db = await database();
    const pool = db.pool({ max: 1 });
    const handler = idempotent({ pool }, (record, context) => write(record, context).then(() => then(context)));
    const error = await failure(runHandler(handler, event('a'), { produce: refuse }));
    expect(error.message).toContain(message);
    expect(error).not.toBeInstanceOf(RetryLaterError);
    expect(await outcome(idempotent({ pool }, write), event('a'))).toBe('processed');
    expect(await db.effects()).toEqual(['a']);
  });

  test('it commits only when a produce that nobody awaits is acknowledged', async () => {
    const db = await database();
    const handler = idempotent({ pool: db.pool() }, async (record, context) => {
      await write(record, context);
      context.produce({ topic: 't', value: '' });
    });
    let seen;
    const produce = async () => {
      await until('the open transaction', async () => (await db.sessions("state = 'idle in transaction'")).length);
      seen = await db.effects();
    };
    await runHandler(handler, event('a'), { produce });
    expect([seen, await db.effects()]).toEqual([[], ['a']]);
  });

  test('savepoints work, the lock timeout is unchanged, and db is dead afterwards', async () => {
    const db = await database();
    let kept, timeout;
    const handler = idempotent({ pool: db.pool({ lock_timeout: 7000 }) }, async (record, context) => {
      kept = context.db;
      await kept.query('SAVEPOINT s');
      await kept.query('SELECT 1/0').catch(() => kept.query('ROLLBACK TO SAVEPOINT s'));
      timeout = (await kept.query('SHOW lock_timeout')).rows[0].lock_timeout;
      await write(record, context);
    });
    await runHandler(handler, event('a'));
    await expect(write(event('late'), { db: kept })).rejects.toThrow('after its transaction had ended');
    expect([timeout, await db.effects()]).toEqual(['7s', ['a']]);
  });

  test('an abort frees the claim at once, and a handler that ignores it commits nothing', async () => {
    const db = await database();
    const [written, resume, controller] = [latch(), latch(), new AbortController()];
    const pool = db.pool({ max: 1 });
    const slow = idempotent({ pool }, (record, context) => write(record, context).then(() => (written.open(), resume)));
    const first = failure(runHandler(slow, event('a'), { signal: controller.signal }));
    await written;
    const queued = new AbortController();
    const waiting = failure(runHandler(slow, event('b'), { signal: queued.signal }));
    queued.abort();
    expect(await waiting).toBeInstanceOf(RetryLaterError);
    controller.abort(new Error('lost'));
    expect(await outcome(idempotent({ pool }, write), event('a'))).toBe('processed');
    resume.open();
    expect((await first).message).toBe('lost');
    expect(await db.effects()).toEqual(['a']);
  });

  test.each([
    ['in a statement', ({ db }) => db.query('SELECT pg_sleep(60)'), "query LIKE 'SELECT pg_sleep%'"],
    ['between statements', (_, ended) => ended, "query LIKE 'INSERT INTO effects%' AND state <> 'active'"],
  ])('a connection that is lost %s is a RetryLaterError', async (_, then, where) => {
    const db = await database();
    const pool = db.pool();
    const ended = latch();
    pool.on('remove', ended.open);
    const handler = idempotent({ pool }, (record, context) => write(record, context).then(() => then(context, ended)));
    const result = failure(runHandler(handler, event('a')));
    const pid = await until('the session', async () => (await db.sessions(where))[0]);
    await db.rows('SELECT pg_terminate_backend($1)', [pid]);
    expect(await result).toBeInstanceOf(RetryLaterError);
    expect(await outcome(idempotent({ pool }, write), event('a'))).toBe('processed');
    expect(await db.effects()).toEqual(['a']);
  });
});

describe('in a worker', () => {
  /** Sets a key's version and emits an event. `args.stop` says where offset 0 waits for the gate. */
  const parts = {
    setup: async (_, { args, gate, note }) => {
      const require = process.getBuiltinModule('node:module').createRequire(args.from);
      const { idempotent } = require('keylane/postgres');
      const pool = new (require('pg').Pool)({ connectionString: args.url, max: 4 });
      const stop = (place, { offset }) => offset === 0 && args.stop === place && (note(place), gate('go'));
      const handle = idempotent({ pool }, async (record, { db, produce }) => {
        await db.query('INSERT INTO effects (id) VALUES ($1)', [`${record.offset}`]);
        await stop('in the transaction', record);
        const upsert = 'INSERT INTO latest VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET version = $2';
        await db.query(upsert, [`${record.key}`, record.offset + 1]);
        if (args.out) produce({ topic: args.out, value: `${record.offset}` });
      });
      return async (record, context) => (await handle(record, context), stop('after the commit', record));
    },
    handle: (record, context) => context.state(record, context),
  };
  const start = (s, db, args, env) =>
    s.worker({ ...parts, env, args: { from: import.meta.url, url: db.url, ...args } });
  const sorted = (values) => values.map(Number).sort((a, b) => a - b);
  const upTo = (count) => [...Array(count).keys()];

  test('a restart of PostgreSQL in mid-transaction costs no thread and no attempt, and each effect lands once', async () => {
    const [s, db] = [await scenario(), await database()];
    const dead = await deadLetters(s, { attempts: 1 });
    const out = await s.createTopic(`${s.topic}.out`);
    await s.produce(50, { keys: 25 });
    const worker = start(s, db, { out, stop: 'in the transaction' }, dead.env);
    await until('the other keys to finish', () => s.events('finish').length === 48 && s.notes().length);
    await postgres.stop();
    s.open('go');
    await s.produce(50, { keys: 25 });
    await until('the outage', () => worker.events('outage').length > 0);
    await postgres.start();
    await s.caughtUp();
    expect(sorted(await db.effects())).toEqual(upTo(100));
    expect(sorted((await readTopic(s, out)).map(({ value }) => value))).toEqual(upTo(100));
    expect([await dead.read(), worker.events('thread-died')]).toEqual([[], []]);
  });

  test("kill -9 between PostgreSQL's commit and Kafka's repeats no effect and loses no event", async () => {
    const [s, db] = [await scenario(), await database()];
    const out = await s.createTopic(`${s.topic}.out`);
    await s.produce(3, { keys: 1 });
    const env = { KAFKA_GROUP_INSTANCE_ID: 'one', KAFKA_LINGER_MS: '300' };
    const first = start(s, db, { out, stop: 'after the commit' }, env);
    await until('the commit', () => s.notes().length > 0);
    await first.stop('SIGKILL');
    const second = start(s, db, { out }, env);
    await s.caughtUp();
    expect(await db.effects()).toEqual(['0', '1', '2']);
    expect((await readTopic(s, out)).map(({ value }) => `${value}`)).toEqual(['0', '1', '2']);
    const metrics = await second.scrape();
    const counts = ['duplicate', 'processed'].map((outcome) => metrics.sum('keylane_records_total', { outcome }));
    expect(counts).toEqual([1, 2]);
  });

  test('version 2 stays when a frozen owner wakes up in the middle of writing version 1', async () => {
    const [s, db] = [await scenario({ protocol: 'cooperative' }), await database()];
    const dead = await deadLetters(s, { attempts: 1 });
    await s.produce(2, { keys: 1 });
    const old = start(s, db, { stop: 'in the transaction' });
    await until('the open transaction', () => s.notes().length > 0);
    s.freeze(old);
    const next = start(s, db, {}, dead.env);
    await until('the new owner to wait for the claim', () =>
      next.events('record-failed').some(({ error }) => error.message.includes('holds its claim')),
    );
    expect(s.events('start', { offset: 1 })).toEqual([]);
    s.open('go');
    old.signal('SIGCONT');
    await s.caughtUp();
    await until('the old attempt to end', () => ['finish', 'fail'].some((type) => s.events(type, { member: 'm0' })[0]));
    expect(await db.column('SELECT version FROM latest')).toEqual([2]);
    expect([await db.effects(), await dead.read()]).toEqual([['0', '1'], []]);
  });
});
