import { randomBytes } from 'node:crypto';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { PermanentError, RetryLaterError } from '../../src/handler/index.js';
import { TOPIC_RETENTION_MARK } from '../../src/handler/marks.js';
import { claimsTableSql, idempotent } from '../../src/postgres/index.js';
import { createRecord, runHandler } from '../../src/handler/testing.js';
import { blocksOf } from '../support/doc-blocks.js';
import { startPostgres, throughPgBouncer } from '../support/postgres.js';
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

  test("a second wrapped function that would meet the first one's claim is refused, on every attempt", async () => {
    const db = await database();
    const pool = db.pool();
    const both = (options) => {
      const [first, second] = [idempotent({ pool }, write), idempotent({ pool, ...options }, write)];
      return (record, context) => first(record, context).then(() => second(record, context));
    };
    const record = event('a');
    for (const attempt of [1, 2])
      await expect(runHandler(both(), record, { attempt })).rejects.toThrow('a table of its own');
    await runHandler(both({ table: 'other' }), record);
    await runHandler(both({ id: () => 'another' }), record);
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
    const ids = [`${long}!`, hash, 'a\0b', 'a\0c', "it's; --", "\\'; --", 'É', 'é', 7];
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
    const handler = idempotent({ pool: db.pool({ user: 'modest' }), retention: '14d' }, () => undefined);
    const error = await failure(runHandler(handler, event('a')));
    expect(error).toBeInstanceOf(RetryLaterError);
    expect(error.message).toMatch(/permission denied.*claimsTableSql.*CREATE TABLE/);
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
    [{ idleTimeout: 30_000 }, 'idleTimeout: 30000 is not a duration with a unit'],
    [{ idleTimeout: '30d' }, 'at most 24 days'],
    [{ table: 'a.b.c' }, 'not a table name'],
    [{ table: '"a"' }, 'not a table name'],
    [{ table: 'x'.repeat(64) }, 'not a table name'],
    [{ id: 'event-id' }, 'must be a function'],
    [{ tabel: 'claims' }, 'tabel is not an option'],
  ])('the options %j are refused at once', (options, message) => {
    expect(() => idempotent({ pool: new pg.Pool(), ...options }, write)).toThrow(message);
  });
});

describe('a replay', () => {
  const DAY_MS = 86_400_000;
  /** The record, as one of a topic with this retention. */
  const kept = (record, ms) => Object.defineProperty(record, TOPIC_RETENTION_MARK, { value: ms });
  const ids = (count) => Array.from({ length: count }, (_, i) => `e${i}`);

  /** 500 claims that are past a retention of 14 days, and a thread whose waits before pruning the test ends. */
  async function expired() {
    const db = await database();
    await db.rows(`${claimsTableSql()}
      INSERT INTO keylane_claims SELECT 'test', 'test', 'e' || n, now() - interval '20 days' FROM generate_series(0, 499) n`);
    const waits = [];
    const { setTimeout } = globalThis;
    const spy = vi.spyOn(globalThis, 'setTimeout').mockImplementation((task, delayMs, ...rest) => {
      if (delayMs < 10_000) return setTimeout(task, delayMs, ...rest);
      waits.push({ task, delayMs });
      return setTimeout(() => undefined);
    });
    onTestFinished(() => spy.mockRestore());
    const thread = (config, options = { retention: '14d' }) => {
      const pool = db.pool({ idleTimeoutMillis: 0, ...config });
      const pruning = vi.spyOn(pool, 'query');
      const handler = idempotent({ pool, ...options }, write);
      const pruned = async () => {
        for (const { task } of waits.splice(0)) task();
        const ended = () => pruning.mock.settledResults.filter(({ type }) => type !== 'incomplete').length;
        await until('the pruning', () => ended() === pruning.mock.calls.length);
      };
      return { handler, pool, pruned };
    };
    const count = async () => (await db.column('SELECT id FROM keylane_claims')).length;
    return { db, waits, thread, count };
  }

  test('keeps the claims ahead of it, although another member began with a new record', async () => {
    const { db, thread } = await expired();
    const [live, replaying] = [thread(), thread()];
    await runHandler(live.handler, event('new', { partition: 1 }));
    await runHandler(replaying.handler, event('e0'));
    await live.pruned();
    for (const id of ids(500)) await runHandler(replaying.handler, event(id));
    expect(await db.effects()).toEqual(['new']);
  });

  test('keeps them too when it begins with records whose claims are gone', async () => {
    const { thread, count } = await expired();
    const { handler, pruned } = thread();
    await runHandler(handler, event('pruned before', { timestamp: Date.now() - 21 * DAY_MS }));
    await pruned();
    expect(await count()).toBe(501);
  });

  test('that never ends, as when every timestamp is old, holds the pruning for a day', async () => {
    const { thread, count } = await expired();
    const { handler, pruned } = thread();
    const old = (id) => event(id, { timestamp: Date.now() - 21 * DAY_MS });
    const lines = [];
    const log = pino({}, { write: (line) => lines.push(JSON.parse(line).event) });
    await runHandler(handler, old('first'), { log });
    await pruned();
    expect([await count(), lines]).toEqual([501, ['retention-too-short', 'prune-held']]);
    const now = performance.now.bind(performance);
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + DAY_MS);
    onTestFinished(() => clock.mockRestore());
    await runHandler(handler, old('second'));
    await pruned();
    expect(await count()).toBe(2);
  });

  test('renews the claims that it meets, with the documented rights, and the rest go once it is over', async () => {
    const { db, thread } = await expired();
    await db.rows('CREATE ROLE replayer LOGIN; GRANT SELECT, INSERT, DELETE ON keylane_claims TO replayer');
    await db.rows("UPDATE keylane_claims SET claimed_at = now() - interval '5 days' WHERE id = 'e2'");
    const { handler } = thread({ user: 'replayer' });
    const raced = await Promise.all([...ids(3), ...ids(3), ...ids(3)].map((id) => outcome(handler, event(id))));
    expect(new Set(raced)).toEqual(new Set(['duplicate']));
    await db.rows("UPDATE keylane_claims SET claimed_at = claimed_at - interval '13 days'");
    const later = thread();
    await runHandler(later.handler, event('new', { timestamp: Math.floor(Date.now() / 1000) }));
    await later.pruned();
    expect(await db.column('SELECT id FROM keylane_claims ORDER BY id')).toEqual([...ids(3), 'new']);
  });

  test('writes nothing for a young claim, and needs no right to delete', async () => {
    const { db, thread } = await expired();
    await db.rows('CREATE ROLE keeper LOGIN; GRANT SELECT, INSERT ON keylane_claims TO keeper');
    await db.rows("INSERT INTO keylane_claims VALUES ('test', 'test', 'young', now() - interval '1 day')");
    const versions = () => db.column('SELECT xmin::text FROM keylane_claims ORDER BY id');
    const before = await versions();
    expect(await outcome(thread().handler, event('young'))).toBe('duplicate');
    const { handler } = thread({ user: 'keeper' });
    for (const id of ids(2)) expect(await outcome(handler, event(id))).toBe('duplicate');
    expect(await versions()).toEqual(before);
  });

  test('finds each claim by its key, in a topic that the planner knows nothing of', async () => {
    const { thread } = await expired();
    const plans = [];
    const options =
      '-c session_preload_libraries=auto_explain -c auto_explain.log_min_duration=0 -c auto_explain.log_level=notice';
    const { handler, pool } = thread({ options });
    pool.on('connect', (client) => client.on('notice', ({ message }) => plans.push(message)));
    expect(await outcome(handler, event('e7'))).toBe('duplicate');
    const scans = plans.join().match(/(Seq|Index|Tid) Scan (using|on) keylane_claims\w*/g);
    expect(scans).toEqual(['Index Scan using keylane_claims_pkey', expect.stringContaining('Tid Scan')]);
  });

  test.each([
    ['a week', 7 * DAY_MS, 1, []],
    ['a month', 30 * DAY_MS, 501, []],
    ['ever', Infinity, 501, ['keeps records for ever']],
    ['nobody knows how long', undefined, 501, ['DescribeConfigs']],
  ])('finds its claims by default in a topic that keeps records for %s', async (_, ms, left, warnings) => {
    const { thread, count } = await expired();
    const { handler, pruned } = thread({}, {});
    const lines = [];
    const log = pino({}, { write: (line) => lines.push(JSON.parse(line).msg) });
    await runHandler(handler, kept(event('new'), ms), { log });
    await pruned();
    expect([await count(), lines]).toEqual([left, warnings.map((text) => expect.stringContaining(text))]);
  });

  test("finds its claims after a dead letter of a short-lived topic has been claimed under the original's", async () => {
    const { thread, count } = await expired();
    const { handler, pruned } = thread({}, {});
    await runHandler(handler, kept(event('new', { topic: 'dead', headers: { 'keylane-topic': 'test' } }), DAY_MS));
    await pruned();
    expect(await count()).toBe(501);
  });

  test('finds the claim of an event that is still unsent, however old', async () => {
    const { db, thread } = await expired();
    const { handler, pool, pruned } = thread();
    const producing = idempotent({ pool }, (_, { produce }) => produce({ topic: 'out', value: 'late' }));
    await failure(runHandler(producing, event('unsent'), { produce: () => Promise.reject(new Error('refused')) }));
    await db.rows("UPDATE keylane_claims SET claimed_at = now() - interval '1 year'");
    await runHandler(handler, event('new'));
    await pruned();
    expect(await db.column('SELECT id FROM keylane_claims ORDER BY id')).toEqual(['new', 'unsent']);
  });

  test('gets longer to show itself where the topic outlasts the claims', async () => {
    const { thread, waits } = await expired();
    for (const days of [7, 30]) {
      await runHandler(thread().handler, kept(event(`${days}`), days * DAY_MS));
    }
    expect(waits.map(({ delayMs }) => delayMs)).toEqual([10_000, 120_000]);
  });

  test('is warned of, once for each topic, when the topic or a record is older than retention allows', async () => {
    const db = await database();
    const lines = [];
    const log = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
    const [bounded, forever] = ['14d', 'forever'].map((retention) => idempotent({ pool: db.pool(), retention }, write));
    const marked = (topic, ms) => kept(createRecord({ topic }), ms);
    const records = () => [
      ...[marked('late', undefined), marked('late', 30 * DAY_MS), marked('compacted', Infinity)],
      ...[marked('short', 7 * DAY_MS), marked('equal', 14 * DAY_MS)],
      createRecord({ topic: 'old', timestamp: Date.now() - 15 * DAY_MS }),
      createRecord({ topic: 'unstamped', timestamp: -1 }),
    ];
    for (const handler of [forever, bounded, bounded]) {
      for (const record of records()) await runHandler(handler, record, { log });
    }
    const warning = (topic, text) => ({
      event: 'retention-too-short',
      level: 40,
      msg: expect.stringMatching(`${topic}.*${text}`),
    });
    expect(lines).toMatchObject([
      warning('late', '30 days'),
      warning('compacted', 'for ever'),
      warning('old', '15 days'),
    ]);
  });
});

describe('through PgBouncer', () => {
  test.each([
    ['the manual', () => blocksOf('docs/guides/postgres.md')[0].code],
    ['the example', () => readFileSync(new URL('../../examples/orders/handler.ts', import.meta.url), 'utf8')],
  ])('the handler in %s applies an event once, and bounds an idle transaction', async (_, source) => {
    const [s, db] = [await scenario(), await database()];
    await db.rows(`${readFileSync(new URL('../../examples/orders/schema.sql', import.meta.url), 'utf8')}
      CREATE TABLE accounts (id text, cents int); INSERT INTO accounts VALUES ('a', 0);
      CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO effects (id) VALUES (current_setting('idle_in_transaction_session_timeout')); RETURN NULL; END $$;
      CREATE TRIGGER note AFTER UPDATE ON accounts FOR EACH ROW EXECUTE FUNCTION note();
      CREATE TRIGGER note AFTER UPDATE ON stock FOR EACH ROW EXECUTE FUNCTION note()`);
    const out = await s.createTopic(`${s.topic}.out`);
    // Inside the repository, where its imports resolve.
    const file = fileURLToPath(new URL(`../../dist/${s.topic}.ts`, import.meta.url));
    writeFileSync(file, source().replace("'credits'", `'${out}'`));
    onTestFinished(() => rmSync(file));
    const url = new URL(await throughPgBouncer(db.url));
    const value = JSON.stringify({ account: 'a', cents: 5, product: 'kettle', quantity: 1 });
    await s.produce(6, { make: (i) => ({ value, headers: { 'event-id': `e${i % 3}` } }) });
    const libpq = { PGHOST: url.hostname, PGPORT: url.port, PGUSER: url.username, PGDATABASE: url.pathname.slice(1) };
    const worker = s.worker({
      env: { KEYLANE_HANDLER: file, DATABASE_URL: url.href, CONFIRMATIONS_TOPIC: out, ...libpq },
    });
    await until('the records', async () => (await s.committed())[0] === 6 || worker.events('record-failed')[0]);
    expect(worker.events('record-failed').map(({ error }) => error.message)).toEqual([]);
    expect(await db.effects()).toEqual(['30s', '30s', '30s']);
  });

  test('idleTimeout frees the claim of a frozen owner, and is not left on the shared connection', async () => {
    const db = await database();
    const pool = db.pool({ connectionString: await throughPgBouncer(db.url) });
    await runHandler(idempotent({ pool, idleTimeout: '1m' }, write), event('first'));
    const { rows } = await pool.query('SHOW idle_in_transaction_session_timeout');
    expect(Object.values(rows[0])).toEqual(['0']);

    const [written, thawed] = [latch(), latch()];
    const frozen = idempotent({ pool, idleTimeout: '1s' }, async (record, context) => {
      await write(record, context);
      written.open();
      await thawed;
    });
    const first = failure(runHandler(frozen, event('a')));
    await written;
    const next = idempotent({ pool }, write);
    expect(await until('the claim', () => outcome(next, event('a')).catch(() => false))).toBe('processed');
    thawed.open();
    expect(await first).toBeInstanceOf(RetryLaterError);
    expect(await db.effects()).toEqual(['first', 'a']);
  });
});

describe('the transaction', () => {
  const refuse = () => Promise.reject(new Error('Kafka refused'));

  test.each([
    ['throws', () => Promise.reject(new PermanentError('bad')), 'bad'],
    ['swallows a failed statement', ({ db }) => db.query('SELECT 1/0').catch(() => 0), 'rolled everything back'],
    ['ignores a produce that fails', ({ produce }) => void produce({ topic: 't' }), 'needs a value'],
    ['catches a produce that fails', ({ produce }) => produce({ topic: 't' }).catch(() => 0), 'needs a value'],
    [
      'produces after a failed statement',
      ({ db, produce }) => db.query('SELECT 1/0').catch(() => produce({ topic: 't', value: '' })),
      'rolled everything back',
    ],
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
    expect(sorted([...new Set((await readTopic(s, out)).map(({ value }) => `${value}`))])).toEqual(upTo(100));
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
