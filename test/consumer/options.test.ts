import { AggregatorRegistry, register, Registry } from 'prom-client';
import { expect, test, vi } from 'vitest';
import { SETTINGS } from '../../src/config/schema.js';
import { createConsumer } from '../../src/consumer/index.js';
import { readOptions } from '../../src/consumer/options.js';

const kafka = { 'bootstrap.servers': '127.0.0.1:1', 'group.id': 'g' };
const good = { kafka, topics: ['orders'], handler() {}, logLevel: 'silent' };

test.each([
  [{ maxAtempts: 5 }, 'maxAtempts is not an option: did you mean maxAttempts?'],
  [{ groupId: 'g' }, "groupId is not an option: did you mean kafka['group.id']?"],
  [{ 'client.id': 'c' }, "client.id is not an option: did you mean kafka['client.id']?"],
  [{ constructor: 1 }, /^constructor is not an option/],
  [{ eachMessage() {} }, 'eachMessage is not an option: did you mean handler?'],
  [{ setup() {} }, 'setup is not an option: did you mean handler: { setup }?'],
  [{ colour: 'red' }, 'colour is not an option. docs/guides/embedding.md has them'],
  [{ deadLetterTopic: false }, 'deadLetterTopic cannot be false: write text or a number'],
  [{ topics: ['orders', false] }, 'topics cannot be false: write text or a number'],
  [{ kafka: { ...kafka, 'group.id': false } }, /^kafka\['group.id'\] cannot be false/],
  [{ handler: [{ topics: 'orders', handler() {}, deadLetterTopic: false }] }, /^Route 1 .*deadLetterTopic.*boolean/],
  [{ async *handler() {} }, 'handler is a generator: take the * off'],
  [{ handler: class Orders {} }, 'handler is a class: give an instance of it'],
  [{ topics: ['KAFKA_LOGS/1'] }, /^topics=KAFKA_LOGS\/1 has "KAFKA_LOGS\/1"/],
  [{ drainTimeout: 'KEYLANE_WORKERS' }, /^drainTimeout=KEYLANE_WORKERS is not a duration/],
  [{ drainTimeout: '--env-file' }, /^drainTimeout=--env-file is not a duration/],
  [
    { kafka: { ...kafka, 'sasl.jaas.config': 'hunter2' } },
    /^kafka\['sasl.jaas.config'\]=\*\*\* .*kafka\['sasl.username'\]/,
  ],
  [
    { kafka: { ...kafka, 'security.protocol': 'ssl', 'ssl.ca.pem': '/etc/ca.pem' } },
    /A path goes in kafka\['ssl.ca.location'\]$/,
  ],
  [{ concurrency: 0 }, 'concurrency=0 is not a whole number from 1 to 100000, or auto'],
  [{ concurrency: NaN }, /^concurrency=NaN is not/],
  [{ drainTimeout: 30 }, 'drainTimeout=30 has no unit: write 30s or 30ms'],
  [{ drainTimeout: { ms: 30 } }, 'drainTimeout cannot be [Object]: write text or a number'],
  [{ maxAttempts: 5 }, /^maxAttempts=5 needs deadLetterTopic/],
  [{ deadLetterTopic: 'orders' }, /^deadLetterTopic=orders is also read/],
  [{ topics: undefined }, /^topics is not set/],
  [{ topics: [] }, /^topics is not set/],
  [{ topics: ['a/b'] }, /^topics=a\/b has "a\/b", which is not a topic name/],
  [{ handler: undefined }, /^handler must be a function/],
  [{ handler: { eachMessage() {} } }, /^handler must be a function, or an object with a handle/],
  [{ handler: ' ' }, 'handler is empty: name a module'],
  [{ handler: './missing.js' }, /^handler=.\/missing.js is not a file/],
  [{ handler: [{ topics: 'orders', handler() {}, rateLimit: 5 }] }, /^Route 1 \(orders\): rateLimit=5 has no unit/],
  [{ workers: 2 }, /^workers is for worker threads/],
  [{ logger: { info() {} } }, /^logger must have the methods/],
  [{ kafka: undefined }, /kafka\['bootstrap.servers'\] is not set[^]*kafka\['group.id'\] is not set[^\n]*$/],
  [{ kafka: 'localhost:9092' }, /^kafka must be an object/],
  [{ kafka: { ...kafka, brokers: ['a'] } }, /^kafka\['brokers'\] is not a property.*'bootstrap.servers'/],
  [{ kafka: { ...kafka, rebalance_cb() {} } }, /^kafka\['rebalance_cb'\] cannot be \[Function/],
  [
    { kafka: { ...kafka, 'enable.auto.commit': true } },
    /^kafka\['enable.auto.commit'\]=true is refused.*commitInterval$/,
  ],
  [{ kafka: { ...kafka, 'fetch.min.bytes': -5 } }, /^kafka\['fetch.min.bytes'\]=-5 is not valid/],
  [{ kafka: { ...kafka, 'fetch.max.bytes': 1 } }, /^librdkafka refuses kafka: .*fetch.max.bytes/],
])('%o throws at once, and names the option', (bad, message) => {
  const error = (() => {
    try {
      createConsumer({ ...good, ...bad });
    } catch (thrown) {
      return thrown;
    }
  })();
  expect(error?.name).toBe('SettingsError');
  expect(error.message).toEqual(typeof message === 'string' ? message : expect.stringMatching(message));
});

test('options are read as their variables are, and no variable is', () => {
  vi.stubEnv('KEYLANE_CONCURRENCY', '7').stubEnv('KAFKA_CLIENT_ID', 'from-outside');
  const { settings } = readOptions({
    ...good,
    kafka: { ...kafka, 'bootstrap.servers': ['a:1', 'b:2'], 'session.timeout.ms': 6000, log_level: 3 },
    topics: ['orders', /^shop\.\d{1,3}$/],
    bufferBytes: '1 MiB',
    outageDetection: false,
    rateLimit: null,
    release: 'file:1',
  });
  vi.unstubAllEnvs();
  expect(settings.kafka).toEqual({
    ...kafka,
    'bootstrap.servers': 'a:1,b:2',
    'session.timeout.ms': '6000',
    log_level: '3',
  });
  expect(settings).toMatchObject({
    topics: ['orders', '^shop\\.\\d{1,3}$'],
    bufferBytes: 2 ** 20,
    outageDetection: false,
    rateLimit: undefined,
    concurrency: Number(SETTINGS.concurrency.fallback),
    httpAddress: 'off',
  });
});

test('before its start, a consumer has a status and metrics, in no registry but its own', async () => {
  const consumers = ['a', 'b'].map((id) => createConsumer({ ...good, kafka: { ...kafka, 'group.id': id } }));
  expect(consumers[0].status()).toMatchObject({ phase: 'starting', group: 'a', partitions: [] });
  expect(register.getMetricsAsArray()).toEqual([]);
  expect(await Registry.merge([consumers[0].registry, register]).metrics()).toMatch(/^keylane_info\{.*group="a"/m);

  for (const consumer of consumers) consumer.registry.setDefaultLabels({ group: consumer.status().group });
  const all = await Promise.all(consumers.map(({ registry }) => registry.getMetricsAsJSON()));
  const text = await AggregatorRegistry.aggregate(all).metrics();
  expect(text.match(/^keylane_poll_interval_limit_seconds.*/gm)).toEqual(
    ['a', 'b'].map((group) => `keylane_poll_interval_limit_seconds{group="${group}"} 300`),
  );
  expect(text).not.toMatch(/^(process|nodejs)_/m);
});

test('a consumer that is stopped before its start closes, and does not start', async () => {
  const consumer = createConsumer(good);
  await Promise.all([consumer.stop(), consumer.stop(), consumer.closed]);
  expect(consumer.status().phase).toBe('stopped');
  await expect(consumer.start()).rejects.toThrow('create another');
});

test('a running consumer names options in its log, its status and its failure', async () => {
  const lines = [];
  const write = (_, message) => lines.push(message);
  const logger = { debug: write, info: write, warn: write, error: write };
  const consumer = createConsumer({ ...good, logLevel: 'warn', logger, shutdownTimeout: '1s' });
  void consumer.start();
  await expect
    .poll(() => consumer.status().sentence, { timeout: 20_000 })
    .toContain("Check kafka['bootstrap.servers']");
  await consumer.stop();
  expect(lines.join('\n')).toMatch(/^drainTimeout .* shutdownTimeout[^]*check kafka\['bootstrap.servers'\]/);

  const setup = () => Promise.reject(new Error('KAFKA_URL is missing'));
  const failing = createConsumer({ ...good, shutdownTimeout: '1s', handler: { setup, handle() {} } });
  await expect(failing.start()).rejects.toThrow("the handler's setup() threw: KAFKA_URL is missing");
});

test('pause refuses what is no topic of the consumer', () => {
  const consumer = createConsumer(good);
  expect(() => consumer.pause('order')).toThrow("pause('order'): this consumer reads only orders");
  expect(() => consumer.resume([{ topic: 'orders' }])).toThrow("resume() takes one topic's name");
});
