// Staged causes of lag, each with the headline and the advice that it must get.
import { expect, test } from 'vitest';
import { moduleOf } from '../support/dead-letters.js';
import { jsonOf } from '../support/oncall.js';
import { produceMixed, SMALL, sticking } from '../support/parking.js';
import { API, kafkaProxy } from '../support/proxy.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';
import { explained, statusOf } from '../support/status.js';

const slow = (_record, _, { sleep }) => sleep(100);
const down = (_record, _, { isOpen }) => {
  if (!isOpen('up')) throw new RangeError('down');
};

/** A backlog in two partitions, and a worker on it. */
const backlog = (count, records, options) => async (s) => {
  await s.produce(count, records);
  return s.worker(options);
};
const withModule = (count, code, env) => (s) =>
  backlog(count, { keys: 1000 }, { env: { KEYLANE_HANDLER: moduleOf(s, code), ...env } })(s);

const CAUSES = {
  'nothing at all': [backlog(10, {}, {}), 'none', /^Not lagging here.*`keylane group`$/],
  'one record that keeps failing': [
    backlog(
      100,
      { make: () => ({ partition: 1 }) },
      { handle: ({ offset }) => offset === 7 && Promise.reject(new RangeError()) },
    ),
    'stuck_record',
    /offset 7 of T:1 has failed \d+ times \(RangeError\).*`keylane peek T:1:7`.*`keylane skip T:1:7 --discard`$/,
  ],
  'a dead letter that is refused': [
    backlog(1, {}, { env: { KEYLANE_DEAD_LETTER_TOPIC: 'not-there' }, handle: (record) => record.json() }),
    'stuck_record',
    /dead letter is not accepted.*`keylane check`$/,
  ],
  'a parked key': [
    async (s) => (await produceMixed(s, 6000, 1), s.worker({ env: SMALL, handle: sticking })),
    'parked_keys',
    /Only parked keys lag: 1 of them.*keeps failing.*`keylane skip T:0:0 --discard`$/,
  ],
  'a hot key': [
    backlog(
      5000,
      { make: (i) => (i % 10 ? { partition: 1, key: 'hot' } : { partition: 0 }) },
      { handle: ({ partition }, _, { sleep }) => partition === 1 && sleep(50) },
    ),
    'hot_key',
    /in T:1 has 4,\d+ records.*finer key.*`keylane peek T:1:\d+`$/,
  ],
  'a slow handler over 60 even keys': [
    backlog(30_000, { keys: 60 }, { handle: slow }),
    'slow_handler',
    /each takes 1\d\d ms, and about (5\d|60) keys.*would not help.*handleBatch.*KEYLANE_ORDERING=none\.$/,
  ],
  'the same with a backlog beyond the buffer': [
    backlog(30_000, { keys: 60 }, { env: SMALL, handle: slow }),
    'slow_handler',
    /would not help.*KEYLANE_ORDERING=none\.$/,
  ],
  'order by partition': [
    backlog(5000, { keys: 1000 }, { env: { KEYLANE_ORDERING: 'partition' }, handle: slow }),
    'hot_partition',
    /^Order by partition is the limit.*set KEYLANE_ORDERING=key\.$/,
  ],
  'too few slots': [
    backlog(5000, { keys: 1000 }, { env: { KEYLANE_CONCURRENCY: '4' }, handle: slow }),
    'slow_dependency',
    /KEYLANE_CONCURRENCY \(4\) is used up.*each takes \d+ ms.*raise KEYLANE_CONCURRENCY\.$/,
  ],
  'a dependency that hangs': [
    backlog(50, {}, { handle: (_record, _, { gate }) => gate('never') }),
    'slow_dependency',
    /50 records wait in their handlers, and none has finished.*lower KEYLANE_HANDLER_TIMEOUT\.$/,
  ],
  'a handler that computes': [
    backlog(
      20_000,
      { keys: 1000 },
      {
        handle: () => {
          for (const end = performance.now() + 20; performance.now() < end;);
        },
      },
    ),
    'busy_threads',
    /handlers compute for .*Raise KEYLANE_WORKERS if cores are free, and otherwise add workers\.$/,
  ],
  'slow batches': [
    withModule(20_000, 'export default { handleBatch: () => sleep(200) };', { KEYLANE_BATCH_RECORDS: '10' }),
    'slow_dependency',
    /KEYLANE_BATCH_CONCURRENCY \(2\) is used up.*raise KEYLANE_BATCH_CONCURRENCY\.$/,
  ],
  'a batch that waits to fill': [
    withModule(10, 'export default { handleBatch() {} };', { KEYLANE_BATCH_WAIT: '10m' }),
    'batch_wait',
    /lower KEYLANE_BATCH_WAIT\.$/,
  ],
  "a route's rate limit": [
    withModule(5000, "export default [{ name: 'mail', topics: ['^t-'], rateLimit: '5/s', handler() {} }];"),
    'rate_limit',
    /share of the group's rate limit.*raise the route's rateLimit\.$/,
  ],
  "a key's rate limit": [
    backlog(500, { keys: 2 }, { env: { KEYLANE_KEY_RATE_LIMIT: '2/s' } }),
    'rate_limit',
    /has used its rate limit.*raise KEYLANE_KEY_RATE_LIMIT\.$/,
  ],
  'a pause': [
    async (s) => (await jsonOf(s, `pause ${s.topic} --new-group`), backlog(10, {}, {})(s)),
    'paused',
    /^Paused: T:0-1, with a lag of 10 records.*`keylane resume T`$/,
  ],
  'a dependency that is down': [
    backlog(200, {}, { handle: down }),
    'outage',
    /nearly every key fails \(RangeError\), since \d\d:\d\d UTC, for [\d.]+ m?s.*`keylane peek T:\d:\d+`$/,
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
    /fetch errors.*KEYLANE_BUFFER_BYTES, or add workers\.$/,
  ],
};

test.each(Object.entries(CAUSES))('%s gets its headline and advice', async (_, [stage, reason, sentence]) => {
  const s = await scenario({ partitions: 2 });
  const worker = await stage(s);
  const fits = (status) => sentence.test(status.sentence.replaceAll(s.topic, 'T'));
  const { history } = await explained(worker, reason, fits);
  // And it is no answer that only passes by.
  const later = await until('two more samples', async () => {
    const status = await statusOf(worker);
    return status.history.length >= history.length + 2 && status;
  });
  expect(later.reason).toBe(reason);
});

test('a dependency that is down under 4 keys is an outage with a duration, and then it is catching up', async () => {
  const s = await scenario();
  await s.produce(20_000, { keys: 4 });
  const worker = s.worker({
    env: { KEYLANE_RETRY_BACKOFF_MAX: '2s' },
    handle: (_record, _, { isOpen, sleep }) => (isOpen('up') ? sleep(3) : Promise.reject(new RangeError('down'))),
  });
  const { sentence, history } = await explained(worker, 'outage');
  expect(sentence).toMatch(
    /^An outage: all 4 keys that have records fail \(RangeError\), since \d\d:\d\d UTC, for [\d.]+ s\./,
  );
  await until('a sample of it', async () => (await statusOf(worker)).history.length > history.length);
  s.open('up');
  const reasons = new Set();
  await until('the end of the backlog', async () => reasons.add((await statusOf(worker)).reason).has('none'), 120_000);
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
