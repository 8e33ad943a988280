// Staged causes of lag, each with its answer. Where that names a setting, the next worker follows it.
import { expect, test } from 'vitest';
import { moduleOf } from '../support/dead-letters.js';
import { jsonOf } from '../support/oncall.js';
import { produceMixed, SMALL, sticking } from '../support/parking.js';
import { API, kafkaProxy } from '../support/proxy.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';
import { explained, statusOf } from '../support/status.js';

const slow = (_record, _, { sleep }) => sleep(500);
const hangs = (_record, { attempt, signal }) =>
  attempt === 1 && new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));

/** Each load would take many minutes as it is staged. `fix` has the settings that the remedy names. */
const ADVICE = {
  'too few slots': {
    load: (s) => s.produce(3000, { keys: 1000 }),
    worker: { env: { KEYLANE_CONCURRENCY: '2' }, handle: slow },
    answer: ['slow_dependency', 'slot', /KEYLANE_CONCURRENCY \(2\) is used up/],
    fix: { KEYLANE_CONCURRENCY: '1000' },
  },
  'too few slots for batches': {
    load: (s) => s.produce(3000, { keys: 3000 }),
    module: 'export default { handleBatch: () => sleep(500) };',
    worker: { env: { KEYLANE_BATCH_RECORDS: '2', KEYLANE_BATCH_CONCURRENCY: '1' } },
    answer: ['slow_dependency', 'slot', /KEYLANE_BATCH_CONCURRENCY \(1\) is used up/],
    fix: { KEYLANE_BATCH_CONCURRENCY: '500' },
  },
  'a slow handler over few keys': {
    load: (s) => s.produce(2000, { keys: 6 }),
    worker: { env: { KEYLANE_CONCURRENCY: '1000' }, handle: (_record, _, { sleep }) => sleep(1500) },
    answer: ['slow_handler', 'key', /About 6 keys.*would not help.*handleBatch.*KEYLANE_ORDERING=none\.$/],
    fix: { KEYLANE_ORDERING: 'none' },
  },
  'order by partition': {
    load: (s) => s.produce(2000, { keys: 1000 }),
    worker: { env: { KEYLANE_ORDERING: 'partition', KEYLANE_CONCURRENCY: '1000' }, handle: slow },
    answer: ['hot_partition', 'key', /set KEYLANE_ORDERING=key\.$/],
    fix: { KEYLANE_ORDERING: 'key' },
  },
  'a buffer that holds few records': {
    load: (s) => s.produce(500, { keys: 500, bytes: 40_000 }),
    worker: { env: { KEYLANE_BUFFER_BYTES: '1MiB' }, handle: (_record, _, { sleep }) => sleep(2000) },
    answer: ['slow_fetch', 'buffer', /too few records to fill the free slots/],
    fix: { KEYLANE_BUFFER_BYTES: '256MiB' },
  },
  'a batch that waits to fill': {
    load: (s) => s.produce(10),
    module: 'export default { handleBatch() {} };',
    worker: { env: { KEYLANE_BATCH_WAIT: '10m' } },
    answer: ['batch_wait', 'batch', /lower KEYLANE_BATCH_WAIT\.$/],
    fix: { KEYLANE_BATCH_WAIT: '10ms' },
  },
  'a rate limit': {
    load: (s) => s.produce(2000),
    worker: { env: { KEYLANE_RATE_LIMIT: '2/s' } },
    answer: ['rate_limit', 'limit', /share of the group's/],
    fix: { KEYLANE_RATE_LIMIT: '5000/s' },
  },
  "a key's rate limit": {
    load: (s) => s.produce(300, { keys: 2 }),
    worker: { env: { KEYLANE_KEY_RATE_LIMIT: '10/m' } },
    answer: ['rate_limit', 'key_limit', /The key of T:\d:\d+ has about 1\d\d records/],
    fix: { KEYLANE_KEY_RATE_LIMIT: '1000/s' },
  },
  'a long backoff, where every record fails once': {
    load: (s) => s.produce(400, { keys: 2 }),
    worker: {
      env: { KEYLANE_RETRY_BACKOFF: '2s' },
      handle: (_record, { attempt }) => attempt === 1 && Promise.reject(new RangeError()),
    },
    answer: ['retries', 'retry', /have failed before/],
    fix: { KEYLANE_RETRY_BACKOFF: '1ms' },
  },
  'calls that all hang': {
    load: (s) => s.produce(5),
    worker: { handle: hangs },
    answer: [
      'slow_dependency',
      'hang',
      /^Nothing has finished since \d\d:\d\d:\d\d UTC.* 5 records wait.* after 5 min/,
    ],
    fix: { KEYLANE_HANDLER_TIMEOUT: '500ms' },
  },
  'a record that spins': {
    load: (s) => s.produce(20, { make: () => ({ partition: 1 }) }),
    worker: {
      handle: ({ offset }, { attempt }) => {
        if (offset === 7 && attempt === 1) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
      },
    },
    answer: ['stuck_record', 'hang', /^T:1:7 holds its thread\./],
    fix: { KEYLANE_HANDLER_TIMEOUT: '1s' },
  },
  'a record that keeps failing': {
    load: (s) => s.produce(100, { make: () => ({ partition: 1 }) }),
    worker: {
      env: { KEYLANE_RETRY_BACKOFF_MAX: '200ms' },
      handle: ({ offset }) => offset === 7 && Promise.reject(new RangeError()),
    },
    answer: [
      'stuck_record',
      'stuck',
      /^T:1:7 is stuck\. T:1:7 has failed \d+ times \(RangeError\).*`keylane peek T:1:7`/,
    ],
    fix: async (s) => (await deadLetters(s)).env,
  },
};

/** Stages it, and checks the answer. Returns the second worker, which has followed the advice. */
async function follow(s, { load, module, worker: options, answer: [reason, cause, sentence], fix }) {
  await load(s);
  const env = {
    KEYLANE_DRAIN_TIMEOUT: '100ms',
    ...(module && { KEYLANE_HANDLER: moduleOf(s, module) }),
    ...options.env,
  };
  const first = s.worker({ ...options, env: { ...env, KAFKA_GROUP_INSTANCE_ID: 'one' } });
  const fits = (status) =>
    status.waiting[0]?.cause === cause && sentence.test(status.sentence.replaceAll(s.topic, 'T'));
  const { remedy } = await explained(first, reason, fits);
  expect((await first.scrape()).sum('keylane_waiting_ratio', { cause })).toBeGreaterThan(0);
  const changed = typeof fix === 'function' ? await fix(s) : fix;
  expect(remedy).toContain(Object.keys(changed)[0]);
  expect(remedy).not.toContain('--discard');
  await first.stop('SIGKILL');
  return s.worker({ ...options, env: { ...env, KAFKA_GROUP_INSTANCE_ID: 'one', ...changed } });
}

test.each(Object.entries(ADVICE))('following the advice for %s ends the lag', async (_, staging) => {
  const s = await scenario({ partitions: 2 });
  await follow(s, staging);
  await s.caughtUp();
});

const UNDER_TRAFFIC = {
  'a handler that holds its thread': {
    load: (s) => s.traffic(20, { keys: 1000 }),
    worker: { handle: () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100) },
    answer: ['busy_threads', 'thread', /More concurrency would not help/],
    fix: { KEYLANE_WORKERS: '6' },
  },
  'keys that crawl beside healthy ones': {
    load: (s) => s.traffic(100, { make: (i) => ({ key: i % 5 ? `k${i}` : `crawls-${i % 200}` }) }),
    worker: {
      env: { KEYLANE_CONCURRENCY: '8' },
      handle: ({ key }, _, { sleep }) => String(key).startsWith('crawls') && sleep(600),
    },
    answer: ['troubled_keys', 'troubled', /Other keys go first/],
    fix: { KEYLANE_CONCURRENCY: '256' },
  },
};

test.each(Object.entries(UNDER_TRAFFIC))('following the advice for %s lets a worker keep up', async (_, staging) => {
  const s = await scenario({ partitions: 2 });
  const second = await follow(s, staging);
  const ends = await s.ends();
  const passed = ({ partitions }) => ends.every((end, i) => partitions[i]?.commitPoint > end);
  await explained(second, 'none', passed);
});

/** A backlog in two partitions, and a worker on it. */
const backlog = (count, records, options) => async (s) => {
  await s.produce(count, records);
  return s.worker(options);
};

const CAUSES = {
  'a dead letter that is refused': [
    backlog(1, {}, { env: { KEYLANE_DEAD_LETTER_TOPIC: 'not-there' }, handle: (record) => record.json() }),
    'stuck_record',
    /dead letter is not accepted.*`keylane check`$/,
  ],
  'a record that the handler calls bad, with no dead-letter topic': [
    backlog(1, {}, { handle: (record) => record.json() }),
    'stuck_record',
    /`keylane peek T:\d:0`.*KEYLANE_DEAD_LETTER_TOPIC.*loses it for good: `keylane skip T:\d:0 --discard`$/,
  ],
  'a hot key': [
    backlog(
      5000,
      { make: (i) => (i % 10 ? { partition: 1, key: 'hot' } : { partition: 0 }) },
      { handle: ({ partition }, _, { sleep }) => partition === 1 && sleep(50) },
    ),
    'hot_key',
    /T:1:\d+ has about 4,\d+ records.*finer key.*`keylane peek T:1:\d+`$/,
  ],
  'a slow handler over 60 keys, with a backlog beyond the buffer': [
    backlog(30_000, { keys: 60 }, { env: SMALL, handle: (_record, _, { sleep }) => sleep(100) }),
    'slow_handler',
    /would not help.*KEYLANE_ORDERING=none\.$/,
  ],
  "a route's rate limit": [
    (s) => {
      const routes = "export default [{ name: 'mail', topics: ['^t-'], rateLimit: '5/s', handler() {} }];";
      return backlog(5000, {}, { env: { KEYLANE_HANDLER: moduleOf(s, routes) } })(s);
    },
    'rate_limit',
    /raise the route's rateLimit\.$/,
  ],
  'a pause': [
    async (s) => (await jsonOf(s, `pause ${s.topic} --new-group`), backlog(10, {}, {})(s)),
    'paused',
    /^2 partitions paused, with a lag of 10 records\. T:0-1 was paused by .*`keylane resume T.*`$/,
  ],
  'every record being dead-lettered': [
    async (s) => backlog(200, {}, { env: (await deadLetters(s)).env, handle: (record) => record.json() })(s),
    'dead_letters',
    /^Every record is dead-lettered.*`keylane dead-letters list --since 1h`$/,
  ],
  'one of two topics missing': [
    (s) => s.worker({ env: { KEYLANE_TOPICS: `${s.topic},refunds-typo` } }),
    'missing_topic',
    /^A topic does not exist: refunds-typo\. Create it.*`keylane check`$/,
  ],
  'the same under KIP-848': [
    (s) => s.worker({ env: { KEYLANE_TOPICS: `${s.topic},refunds-typo`, KAFKA_GROUP_PROTOCOL: 'consumer' } }),
    'missing_topic',
    /refunds-typo.*`keylane check`$/,
  ],
  'a refused login': [
    (s) =>
      s.worker({
        env: {
          KAFKA_SECURITY_PROTOCOL: 'sasl_plaintext',
          KAFKA_SASL_MECHANISM: 'PLAIN',
          KAFKA_SASL_USERNAME: 'a',
          KAFKA_SASL_PASSWORD: 'b',
        },
      }),
    'rejected',
    /credentials.*KAFKA_SASL_\*.*`keylane check`$/,
  ],
  'a broker that cannot be reached': [
    async (s) => {
      const proxy = await kafkaProxy(s.servers);
      proxy.cut();
      return s.worker({ env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers } });
    },
    'unreachable_broker',
    /KAFKA_BOOTSTRAP_SERVERS.*`keylane check`$/,
  ],
  'fetches that bring nothing': [
    async (s) => {
      const proxy = await kafkaProxy(s.servers);
      // Each batch's checksum stops matching, so the broker answers everything and no record is delivered.
      proxy.onResponse = (api, frame) =>
        void (api === API.fetch && frame.includes('xxxx') && frame.write('y', frame.indexOf('xxxx')));
      return backlog(10, { make: () => ({ partition: 0 }) }, { env: { KAFKA_BOOTSTRAP_SERVERS: proxy.servers } })(s);
    },
    'slow_fetch',
    /fetch errors.*add workers\.$/,
  ],
};

test.each(Object.entries(CAUSES))('%s gets its headline and advice', async (_, [stage, reason, sentence]) => {
  const s = await scenario({ partitions: 2 });
  const status = await explained(await stage(s), reason, (each) =>
    sentence.test(each.sentence.replaceAll(s.topic, 'T')),
  );
  expect(status.headline).toMatch(/^[^.]{1,80}\.$/);
});

test('a parked key gets no advice that loses a record, and catches up once a deploy has fixed it', async () => {
  const s = await scenario();
  await produceMixed(s, 6000, 1);
  const broken = s.worker({ env: SMALL, handle: sticking });
  const parked = await explained(broken, 'parked_keys', ({ evidence }) => evidence.includes('2,999 records behind'));
  expect(parked.evidence).toContain(`${s.topic}:0:0 is stuck`);
  expect(parked.sentence).not.toContain('keylane skip');
  await broken.stop();
  const worker = s.worker({
    env: SMALL,
    handle: ({ key }, _, { sleep }) => String(key).startsWith('stuck') && sleep(20),
  });
  const { remedy } = await explained(worker, 'catching_up', ({ headline }) =>
    /takes about [\d.]+ (s|min)/.test(headline),
  );
  expect(remedy).toBe('That backlog clears by itself.');
});

test('the time since which a record has been failing survives a restart', async () => {
  const s = await scenario();
  await s.produce(1);
  const start = () => s.worker({ handle: () => Promise.reject(new RangeError()) });
  const sinceOf = async (worker) => {
    const { evidence, timestampMs } = await explained(worker, 'stuck_record');
    const [, count, unit] = /UTC, for ([\d.]+) (s|min)/.exec(evidence);
    return timestampMs - count * (unit === 's' ? 1000 : 60_000);
  };
  const first = start();
  await sinceOf(first);
  await first.stop();
  const stoppedAtMs = Date.now();
  expect(await sinceOf(start())).toBeLessThan(stoppedAtMs);
});

test('a dependency that is down under 4 keys is an outage with a duration, and then it is catching up', async () => {
  const s = await scenario();
  await s.produce(6000, { keys: 4 });
  const worker = s.worker({
    env: { KEYLANE_RETRY_BACKOFF_MAX: '2s' },
    handle: (_record, _, { isOpen, sleep }) => (isOpen('up') ? sleep(3) : Promise.reject(new RangeError('down'))),
  });
  const { headline, evidence, history } = await explained(worker, 'outage');
  expect(headline).toBe('An outage: all 4 keys that have records fail.');
  expect(evidence).toMatch(/since \d\d:\d\d:\d\d UTC, for [\d.]+ s \(RangeError\)/);
  await until('a sample of it', async () => (await statusOf(worker)).history.length > history.length);
  s.open('up');
  const reasons = new Set();
  await until('the end of the backlog', async () => reasons.add((await statusOf(worker)).reason).has('none'));
  expect([...reasons].filter((reason) => reason !== 'outage')).toEqual(['catching_up', 'none']);
});

test("an idle worker's event loop has next to no lag", async () => {
  const worker = (await scenario()).worker();
  const median = async () => (await worker.scrape()).values('nodejs_eventloop_lag_p50_seconds')[0];
  const samples = async () => (await statusOf(worker)).history.length;
  await until('a median far below the interval of the monitor', async () => {
    const before = await samples();
    await until('the monitor to have had turns', async () => (await samples()) > before + 1);
    // The first scrape reads the monitor, and the second is sure to serve that.
    return Math.max(await median(), await median()) < 0.05;
  });
});
