import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { PermanentError, RetryLaterError } from '../../src/handler/index.js';
import { createRecord, runBatch, runHandler } from '../../src/handler/testing.js';
import { claimsTableSql, idempotent, idempotentBatch, outboxTableSql } from '../../src/postgres/index.js';
import { command } from '../support/command.js';
import { blocksOf } from '../support/doc-blocks.js';
import { startPostgres, throughPgBouncer } from '../support/postgres.js';
import { deadLetters, readTopic } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';
import { project } from '../support/service.js';

let postgres;
beforeAll(async () => void (postgres = await startPostgres()));
afterAll(() => postgres?.close());

async function database() {
  const db = await postgres.database();
  await db.rows('CREATE TABLE effects (n serial, id text UNIQUE DEFERRABLE INITIALLY DEFERRED)');
  const column = async (text) => (await db.rows(text)).map((row) => Object.values(row)[0]);
  return {
    ...db,
    column,
    effects: () => column('SELECT id FROM effects ORDER BY n'),
    stored: () => column('SELECT n FROM keylane_claims_outbox'),
  };
}

/** `a1` has the key `a`. */
const event = (id, fields) => createRecord({ key: id[0], headers: { 'event-id': id }, ...fields });
const events = (...ids) => ids.map((id) => event(id));
const texts = (records) => records.map(({ value }) => `${value}`);
const refusing = { produce: () => Promise.reject(new Error('Kafka refused')) };
const failure = (promise) =>
  promise.then(
    () => expect.unreachable('it finished'),
    (error) => error,
  );
const fixture = (name) => readFileSync(new URL(`../fixtures/${name}`, import.meta.url), 'utf8');

async function credit(records, { db, produce }) {
  for (const { id, key } of [records].flat()) {
    await db.query('INSERT INTO effects (id) VALUES ($1)', [id]);
    await produce({ topic: 'out', key, value: id });
  }
}

function latch() {
  let open;
  return Object.assign(new Promise((resolve) => (open = resolve)), { open });
}

describe('an event', () => {
  test('is sent only after its transaction has committed, and never if the COMMIT fails', async () => {
    const db = await database();
    await db.rows("INSERT INTO effects (id) VALUES ('taken')");
    const handler = idempotent({ pool: db.pool({ max: 1 }) }, credit);
    const seen = [];
    const produce = async ({ value }) => seen.push([`${value}`, await db.effects()]);
    expect((await failure(runHandler(handler, event('taken'), { produce }))).code).toBe('23505');
    await runHandler(handler, event('a'), { produce });
    expect([seen, await db.stored()]).toEqual([[['a', ['taken', 'a']]], []]);
  });

  test('that Kafka refuses after COMMIT is sent by the retry, unchanged and once, through PgBouncer too', async () => {
    const db = await database();
    const pool = db.pool({ connectionString: await throughPgBouncer(db.url), max: 1 });
    const effect = vi.fn((_, { produce }) => {
      const headers = ['1', null, ''].map((value) => ({ key: 'é', value }));
      produce({ topic: 'one', key: Buffer.from([0, 255]), value: '', headers });
      produce({ topic: 'two', value: null, headers: { 'event-id': 'given' } });
      for (let i = 0; i < 20; i++) produce({ topic: 'one', key: '', value: `${i}` });
    });
    const first = [];
    const produce = (record) => (first.push(record), refusing.produce());
    await expect(runHandler(idempotent({ pool }, effect), event('a'), { produce })).rejects.toThrow('Kafka refused');
    const restarted = idempotent({ pool }, effect);
    await expect(runHandler(restarted, event('a'), refusing)).rejects.toThrow('Kafka refused');
    expect((await runHandler(restarted, event('a', { group: 'other' }))).produced[0].id).not.toBe(first[0].id);

    const { outcome, produced } = await runHandler(restarted, event('a'));
    const fields = ({ id, topic, key, value, headers }) => ({ id, topic, key, value, headers });
    expect([outcome, produced.map(fields)]).toEqual(['duplicate', first.map(fields)]);
    expect([new Set(produced.map(({ id }) => id)).size, produced[1].id]).toEqual([22, 'given']);
    expect((await runHandler(restarted, event('a'))).produced).toEqual([]);
    expect([effect.mock.calls.length, await db.stored()]).toEqual([2, []]);
  });

  test('is taken back by ROLLBACK TO SAVEPOINT, with the rows that it names', async () => {
    const db = await database();
    const handler = idempotent({ pool: db.pool({ max: 1 }) }, async (_, { db, produce }) => {
      const steps = [
        ...['first', 'SAVEPOINT a', 'undone', 'SAVEPOINT b', 'released, then undone', 'RELEASE SAVEPOINT b'],
        ...['/* why */ rollback to a', 'second', 'SAVEPOINT c', 'failed', 'SELECT 1/0', 'ROLLBACK TO c', 'third'],
      ];
      for (const step of steps)
        await (/^[a-z]/.test(step) ? produce({ topic: 'out', value: step }) : db.query(step).catch(() => 0));
    });
    for (const record of events('a', 'b'))
      expect(texts((await runHandler(handler, record)).produced)).toEqual(['first', 'second', 'third']);
  });

  test("through the outer context's produce is refused once there is a claim, and the error says what to use", async () => {
    const db = await database();
    const pool = db.pool();
    const outer = { topic: 'out', value: 'outer' };
    const inside = (record, context) =>
      idempotent({ pool }, (_, inner) => credit(record, inner).then(() => void context.produce(outer).catch(() => 0)))(
        record,
        context,
      );
    const after = (record, context) => idempotent({ pool }, credit)(record, context).then(() => context.produce(outer));
    const produce = vi.fn();
    await expect(runHandler(inside, event('a'), { produce })).rejects.toThrow('{ db, produce }');
    expect([await db.effects(), produce.mock.calls]).toEqual([[], []]);
    const error = await failure(runHandler(after, event('a')));
    expect([error instanceof PermanentError, error.message]).toEqual([
      true,
      expect.stringContaining('{ db, produce }'),
    ]);
    expect(texts((await runHandler(after, event('a'))).produced)).toEqual(['outer']);
  });
});

describe("a batch's events", () => {
  test('are those of the call that committed, not of one that failed a record', async () => {
    const db = await database();
    const handler = idempotentBatch({ pool: db.pool() }, async (records, context) => {
      await credit(records, context);
      for (const record of records.filter(({ id }) => id === 'a2'))
        await context.produce({ topic: 'bad name', value: '' }).catch((error) => context.fail(record, error));
    });
    const { produced, failed } = await runBatch(handler, events('a1', 'a2', 'a3', 'b1'));
    expect([texts(produced), failed.length, await db.effects()]).toEqual([['a1', 'b1'], 1, ['a1', 'b1']]);
  });

  test('go out once and before any newer one, however its records are grouped when they come again', async () => {
    const db = await database();
    const [one, other] = [0, 1].map(() => idempotentBatch({ pool: db.pool({ max: 1 }) }, credit));
    await failure(runBatch(one, events('a1', 'b1', 'c1'), refusing));
    const [sent, sending, acknowledged] = [[], latch(), latch()];
    const produce = ({ value }) => (sent.push(`${value}`), sending.open(), acknowledged);
    const first = runBatch(one, events('c1', 'c2'), { produce });
    await sending;
    const second = runBatch(other, events('a1', 'a2'), { produce });
    const blocked = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'transactionid'";
    await until('the other thread to wait', async () => (await db.column(blocked)).length);
    acknowledged.open();
    await Promise.all([first, second]);
    await runHandler(idempotent({ pool: db.pool() }, credit), event('b1'), { produce });
    expect([sent.slice(0, 3), sent.slice(3).sort()]).toEqual([
      ['a1', 'b1', 'c1'],
      ['a2', 'c2'],
    ]);
    expect(await db.stored()).toEqual([]);
  });
});

describe('the outbox table', () => {
  test('of the first version is still created, and its events are sent, beside claims that have none', async () => {
    const db = await database();
    expect(fixture('outbox-v1.sql')).toContain(outboxTableSql());
    await db.rows(fixture('claims-v1.sql'));
    const run = () => runHandler(handler, event('order-1', { group: 'billing', topic: 'orders' }));
    const handler = idempotent({ pool: db.pool() }, credit);
    expect(await run()).toMatchObject({ outcome: 'duplicate', produced: [] });
    await db.rows(fixture('outbox-v1.sql'));
    expect((await run()).produced.map(({ id, topic, key, value }) => `${id} ${topic} ${key} ${value}`)).toEqual([
      'e1 credits k v',
      'e2 audit null null',
    ]);
  });

  test('is not needed until a handler produces, and a role that may not create it is told the SQL', async () => {
    const db = await database();
    await db.rows(`${claimsTableSql()} CREATE ROLE humble LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
      GRANT SELECT, INSERT, DELETE ON keylane_claims TO humble`);
    const pool = db.pool({ user: 'humble' });
    const statements = [];
    pool.on('connect', (client) => {
      const query = client.query.bind(client);
      client.query = (text, ...rest) => (statements.push(text), query(text, ...rest));
    });
    const roundTrips = async (record) => {
      statements.length = 0;
      await runHandler(idle, record);
      return statements.length;
    };
    const idle = idempotent({ pool }, vi.fn());
    await roundTrips(event('first'));
    expect([await roundTrips(event('z')), await roundTrips(event('z'))]).toEqual([3, 3]);
    const quiet = async (id) => (await runHandler(idempotent({ pool }, vi.fn()), event(id))).outcome;
    expect([await quiet('a'), await quiet('a')]).toEqual(['processed', 'duplicate']);
    const handler = idempotent({ pool }, (_, { produce }) => produce({ topic: 'out', value: 'v' }));
    const error = await failure(runHandler(handler, event('b')));
    expect(error).toBeInstanceOf(RetryLaterError);
    await db.rows(error.message.slice(error.message.indexOf('CREATE TABLE')));
    expect([await quiet('c'), await quiet('c')]).toEqual(['processed', 'duplicate']);
    await db.rows('GRANT SELECT, INSERT ON keylane_claims_outbox TO humble');
    await expect(runHandler(handler, event('b'))).rejects.toThrow('GRANT SELECT, INSERT, DELETE');
    await db.rows('GRANT DELETE ON keylane_claims_outbox TO humble');
    expect(texts((await runHandler(handler, event('b'))).produced)).toEqual(['v']);
  });

  test.each(["it's\\", `my app.${'é'.repeat(31)}`])(
    'is created beside the table %s by threads that race, whatever their search path and isolation',
    async (table) => {
      const db = await database();
      await db.rows(`CREATE SCHEMA "my app"; CREATE SCHEMA tenant; ${claimsTableSql(table)}`);
      const options = '-c default_transaction_isolation=repeatable\\ read';
      const run = async (record) => {
        const handler = idempotent({ pool: db.pool({ max: 1, options }), table }, async (_, { db, produce }) => {
          await db.query('SET LOCAL search_path = tenant');
          await produce({ topic: 'out', value: record.id });
        });
        return texts((await runHandler(handler, record)).produced);
      };
      expect((await Promise.all(events(...'abcdef').map(run))).flat()).toEqual([...'abcdef']);
      const schemas = await db.column("SELECT schemaname FROM pg_tables WHERE tablename LIKE '%outbox'");
      expect(schemas).toEqual([table.includes('.') ? 'my app' : 'public']);
    },
  );

  test.each(['SET LOCAL ROLE tenant', "SELECT set_config('role', 'tenant', true)"])(
    "is written with the pool's role after %s, which still holds at COMMIT",
    async (statement) => {
      const db = await database();
      await db.rows(`DO $$ BEGIN CREATE ROLE tenant; EXCEPTION WHEN duplicate_object THEN END $$;
        REVOKE CREATE ON SCHEMA public FROM PUBLIC; GRANT ALL ON effects, effects_n_seq TO tenant;
        CREATE FUNCTION sign() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          UPDATE effects SET id = current_user; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER sign AFTER INSERT ON effects INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION sign()`);
      const pool = db.pool({ max: 1 });
      const handler = idempotent({ pool }, (record, context) =>
        context.db.query(statement).then(() => credit(record, context)),
      );
      expect([texts((await runHandler(handler, event('a'))).produced), await db.effects()]).toEqual([
        ['a'],
        ['tenant'],
      ]);
      expect((await pool.query('SHOW role')).rows).toEqual([{ role: 'none' }]);
    },
  );

  test('costs a handler that produces nothing no round trip, once it exists', async () => {
    const db = await database();
    const pool = db.pool({ max: 1 });
    const query = vi.spyOn(await pool.connect().then((client) => (client.release(), client)), 'query');
    const handler = idempotent({ pool }, () => undefined);
    const tripsOf = async (id) => (query.mockClear(), await runHandler(handler, event(id)), query.mock.calls.length);
    await db.rows(outboxTableSql());
    await tripsOf('first');
    await tripsOf('first');
    expect([await tripsOf('b'), await tripsOf('b')]).toEqual([3, 3]);
  });

  test.each(['on', 'off'])('is searched for ids with quotes, with standard_conforming_strings %s', async (setting) => {
    const db = await database();
    const handler = idempotent({ pool: db.pool({ options: `-c standard_conforming_strings=${setting}` }) }, credit);
    for (const id of ["it's", "\\'; é $& $1\\", '\\n']) {
      await failure(runHandler(handler, event(id), refusing));
      await db.rows("UPDATE keylane_claims SET claimed_at = now() - interval '5 days'");
      expect(texts((await runHandler(handler, event(id))).produced)).toEqual([id]);
      expect(await db.column("SELECT id FROM keylane_claims WHERE claimed_at > now() - interval '1 day'")).toEqual([
        id,
      ]);
    }
  });

  test('is emptied in bulk, before the records finish', async () => {
    const db = await database();
    const pool = db.pool();
    const handler = idempotent({ pool }, credit);
    let deletions = 0;
    pool.on('connect', (client) => {
      const query = client.query.bind(client);
      client.query = (text, ...rest) => ((deletions += Number(text.includes('DELETE FROM'))), query(text, ...rest));
    });
    const acknowledged = latch();
    let waiting = 0;
    const produce = () => (++waiting === 50 && acknowledged.open(), acknowledged);
    await Promise.all(Array.from({ length: 50 }, (_, i) => runHandler(handler, event(`e${i}`), { produce })));
    expect(await db.stored()).toEqual([]);
    expect([1, 2, 3, 4]).toContain(deletions);
  });

  test('is still emptied after a deletion that is never answered', async () => {
    const db = await database();
    const pool = db.pool({ max: 1 });
    const timeout = new AbortController();
    pool.once('connect', (client) => {
      const query = client.query.bind(client);
      client.query = (text, ...rest) => {
        if (!text.includes('; DELETE FROM')) return query(text, ...rest);
        setImmediate(() => timeout.abort());
        return query('SELECT pg_sleep(600)', ...rest);
      };
    });
    const handler = idempotent({ pool }, credit);
    expect(await failure(runHandler(handler, event('a'), timeout))).toBeInstanceOf(RetryLaterError);
    expect([texts((await runHandler(handler, event('b'))).produced), await db.stored()]).toEqual([['b'], [1]]);
  });
});

describe('in a worker', () => {
  /** A record's value is its event. */
  function start(s, db, { env, program, form = '{ handle }' } = {}) {
    const file = join(s.dir, 'handler.mjs');
    const source = `import pg from '${import.meta.resolve('pg')}';
      import { idempotent, idempotentBatch } from '${new URL('../../dist/src/postgres/index.js', import.meta.url)}';
      const pool = new pg.Pool({ connectionString: '${db.url}' });
      const effect = async (record, { db, produce }) => {
        await db.query('INSERT INTO effects (id) VALUES ($1)', [record.offset]);
        const { bytes = 0, ...event } = record.json();
        await produce({ key: 'k', value: String(record.offset).padEnd(bytes), ...event });
      };
      const handle = idempotent({ pool }, effect);
      const batch = idempotentBatch({ pool }, (records, context) => Promise.all(records.map((each) => effect(each, context))));
      export default { ...${form}, teardown: () => pool.end() };`;
    writeFileSync(file, source);
    return Object.assign(s.worker({ program, env: { KEYLANE_HANDLER: file, ...env } }), { file });
  }
  const send = (s, ...values) =>
    s.produce(values.length, { keys: 1, make: (i) => ({ value: JSON.stringify(values[i]) }) });

  const noise = (bytes) => randomBytes(bytes).toString('base64');

  async function holdCommit(db) {
    const gate = await db.pool().connect();
    await db.rows(`CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_advisory_xact_lock(1); RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON effects INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION hold()`);
    await gate.query('SELECT pg_advisory_lock(1)');
    const atGate = `${gate.processID} = ANY (pg_blocking_pids(pid))`;
    const waiting = async () => (await db.column(`SELECT 1 FROM pg_stat_activity WHERE ${atGate}`)).length;
    return { reached: () => until('the COMMIT', waiting), release: () => gate.release(true) };
  }

  test.each([
    ['a worker thread', undefined],
    ["the caller's thread", join(import.meta.dirname, '../support/embedded-worker.mjs')],
  ])('an event that its topic would refuse fails before COMMIT, on %s', async (_, program) => {
    const [s, db] = [await scenario(), await database()];
    const dead = await deadLetters(s, { attempts: 1 });
    const config = { 'max.message.bytes': '2000', 'cleanup.policy': 'compact' };
    const topic = await s.createTopic(`${s.topic}.out`, 1, config);
    const unpacked = await s.createTopic(`${topic}.plain`, 1, { ...config, 'compression.type': 'uncompressed' });
    await send(
      s,
      { topic, bytes: 1800 },
      { topic: `${topic}.typo` },
      { topic, value: noise(3000) },
      { topic, key: null },
      { topic, bytes: 50_000 },
      { topic: unpacked, bytes: 2000 },
    );
    start(s, db, { env: dead.env, program });
    await s.caughtUp();
    expect((await dead.read()).map(({ text }) => text['keylane-error'])).toEqual(
      ['check the spelling', 'raise max.message.bytes', 'give the event a key', 'the limit is 2000'].map((text) =>
        expect.stringContaining(text),
      ),
    );
    expect([await db.effects(), (await readTopic(s, topic)).length, await db.stored()]).toEqual([['0', '4'], 2, []]);
  });

  test.each([
    ['a record', '{ handle }'],
    ['a record whose handler hides the error', '{ handle: (...call) => handle(...call).catch(() => 0) }'],
    ['a batch', '{ handleBatch: batch }'],
  ])('%s waits for an event that Kafka refuses after COMMIT, and no later one overtakes it', async (_, form) => {
    const [s, db] = [await scenario(), await database()];
    const dead = await deadLetters(s, { attempts: 1 });
    const [topic, other] = await Promise.all(['out', 'other'].map((name) => s.createTopic(`${s.topic}.${name}`)));
    const commit = await holdCommit(db);
    await send(s, { topic });
    const worker = start(s, db, { env: dead.env, form });
    await commit.reached();
    await s.cluster.deleteTopic(topic);
    await send(s, { topic: other });
    commit.release();
    await until('a retry', () => worker.output.some((line) => line.includes('outbox: an event cannot be sent')));
    expect([await db.effects(), await readTopic(s, other)]).toEqual([['0'], []]);

    await s.createTopic(topic);
    await s.caughtUp();
    const sent = await Promise.all([topic, other].map(async (name) => texts(await readTopic(s, name))));
    expect([sent, await dead.offsets(), await db.stored()]).toEqual([[['0'], ['1']], [], []]);
  });

  test('the events of a record that is dead-lettered after COMMIT are sent by its replay', async () => {
    const [s, db] = [await scenario(), await database()];
    const dead = await deadLetters(s, { attempts: 1 });
    const topic = await s.createTopic(`${s.topic}.out`);
    const commit = await holdCommit(db);
    await send(s, { topic });
    const form = "{ handle: (...call) => handle(...call).catch(() => Promise.reject(new Error('its own'))) }";
    const { file } = start(s, db, { env: dead.env, form });
    await commit.reached();
    await s.cluster.deleteTopic(topic);
    commit.release();
    await s.caughtUp();
    expect([await dead.offsets(), await db.effects(), await db.stored()]).toEqual([[0], ['0'], [1]]);

    await s.createTopic(topic);
    const env = { KAFKA_BOOTSTRAP_SERVERS: s.servers, KAFKA_GROUP_ID: s.group, KEYLANE_TOPICS: s.topic };
    await command(['dead-letters', 'replay'], { ...env, ...dead.env, KEYLANE_HANDLER: file }).ended;
    expect([texts(await readTopic(s, topic)), await db.effects(), await db.stored()]).toEqual([['0'], ['0'], []]);
  });

  test('events that their topic takes only one by one are all sent', async () => {
    const [s, db] = [await scenario(), await database()];
    const topic = await s.createTopic(`${s.topic}.out`, 1, { 'max.message.bytes': '2000' });
    const dead = await deadLetters(s, { attempts: 1 });
    const values = [1, 2, 3].map(() => noise(1200));
    await send(s, ...values.map((value) => ({ topic, value })));
    start(s, db, { form: '{ handleBatch: batch }', env: { ...dead.env, KAFKA_LINGER_MS: '50' } });
    await s.caughtUp();
    const sent = texts(await readTopic(s, topic));
    expect([sent.slice(-3).sort(), await db.stored(), await dead.offsets()]).toEqual([values.sort(), [], []]);
  });

  test("a stored event carries its record's trace, whichever attempt sends it", async () => {
    const [s, db] = [await scenario(), await database()];
    const topic = await s.createTopic(`${s.topic}.out`);
    const [{ code }] = blocksOf('docs/guides/tracing.md').filter(({ language }) => language === 'ts');
    project(s.dir, { 'tracing.mts': code }, ['@opentelemetry']);
    const traceparent = `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01`;
    await s.produce(1, { make: () => ({ value: JSON.stringify({ topic }), headers: { traceparent } }) });
    await db.rows(`${claimsTableSql()} ${outboxTableSql()} CREATE SEQUENCE deletions;
      CREATE FUNCTION fail_once() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM 1 / (nextval('deletions') - 1); RETURN NULL; END $$;
      CREATE TRIGGER fail_once BEFORE DELETE ON keylane_claims_outbox EXECUTE FUNCTION fail_once()`);
    start(s, db, { env: { KEYLANE_PRELOAD: join(s.dir, 'tracing.mts') } });
    await s.caughtUp();
    const [first, repeat] = await readTopic(s, topic);
    expect(first.headers.map(([name]) => name)).toEqual(['traceparent', 'event-id']);
    expect(first.text.traceparent).toMatch(/^00-a{32}-(?!b{16})/);
    expect(repeat.headers).toEqual(first.headers);
  });

  test("an owner that froze between COMMIT and the send does not send after the new owner's later events", async () => {
    const [s, db] = [await scenario({ protocol: 'cooperative' }), await database()];
    const topic = await s.createTopic(`${s.topic}.out`);
    const commit = await holdCommit(db);
    await send(s, { topic }, { topic });
    const old = start(s, db);
    await commit.reached();
    s.freeze(old);
    commit.release();
    start(s, db);
    await s.caughtUp();
    old.signal('SIGCONT');
    await old.stop();
    expect([texts(await readTopic(s, topic)), await db.effects()]).toEqual([
      ['0', '1'],
      ['0', '1'],
    ]);
  });

  test.each([
    ['idempotentBatch', '{ handleBatch: (records, context) => batch(records, context) }'],
    ['idempotent', '{ handleBatch: (records, context) => handle(records[0], context) }'],
  ])("%s behind a function of one's own is refused under batchKeep: 'last'", async (helper, form) => {
    const [s, db] = [await scenario(), await database()];
    await send(s, {}, {});
    const worker = start(s, db, { form, env: { KEYLANE_BATCH_KEEP: 'last' } });
    await until('the refusal', () =>
      worker.output.some((line) => line.includes(`${helper}() cannot go with batchKeep`)),
    );
    expect(await db.column("SELECT to_regclass('keylane_claims')")).toEqual([null]);
  });

  test("by default claims outlast the topic's records and its dead letters, and older ones go", async () => {
    const days = (count) => ({ 'retention.ms': String(count * 86_400_000) });
    const [s, db] = [await scenario({ config: days(30) }), await database()];
    const dead = await deadLetters(s, { config: days(60) });
    await db.rows(`${claimsTableSql()} INSERT INTO keylane_claims
      SELECT '${s.group}', '${s.topic}', age, now() - age * interval '1 day' FROM unnest('{29,66,90}'::int[]) AS age`);
    await send(s, { topic: await s.createTopic(`${s.topic}.out`) });
    start(s, db, { env: dead.env });
    const ids = () => db.column("SELECT id FROM keylane_claims WHERE id NOT LIKE '%:%' ORDER BY id");
    await until('the pruning', async () => (await ids()).length < 3);
    expect(await ids()).toEqual(['29', '66']);
  });
});
