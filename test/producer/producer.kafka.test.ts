import { randomBytes } from 'node:crypto';
import kafkajs from 'kafkajs';
import { expect, onTestFinished, test } from 'vitest';
import { createProducer, ProduceError } from '../../src/producer/index.js';
import { API, kafkaProxy } from '../support/proxy.js';
import { readTopic } from '../support/read-topic.js';
import { KEPT, scenario, until } from '../support/scenario.js';
import { project, service } from '../support/service.js';

function producerOf(servers, kafka = {}, options = {}) {
  const producer = createProducer({
    kafka: { 'bootstrap.servers': servers, ...kafka },
    logLevel: 'silent',
    ...options,
  });
  onTestFinished(() => producer.close());
  return producer;
}

const failureOf = (promise) =>
  promise.then(
    () => expect.unreachable('it was written'),
    (error) => error,
  );

test('records arrive byte for byte, where their results say, and a key goes where the Java client puts it', async () => {
  const s = await scenario({ partitions: 7, config: KEPT });
  // A consumer's properties will do.
  const producer = producerOf(s.servers, {
    'group.id': 'g',
    'group.protocol': 'consumer',
    'auto.offset.reset': 'latest',
  });
  const { topic } = s;
  const reused = Buffer.from([0, 255]);
  const headers = [
    { key: 'é', value: '1' },
    { key: 'é', value: reused },
  ];
  const odd = producer.sendBatch([
    { topic, partition: 6, key: '', value: null, timestamp: 5 },
    { topic, partition: 6, value: '' },
    { topic, partition: 6, key: reused, value: reused, headers },
  ]);
  reused.fill(1);
  expect(await odd).toEqual([0, 1, 2].map((offset) => ({ topic, partition: 6, offset })));
  const bytes = Buffer.from([0, 255]);
  expect(await readTopic(s, topic, 7)).toMatchObject([
    { key: Buffer.alloc(0), value: null, timestamp: 5 },
    { key: null, value: Buffer.alloc(0) },
    {
      key: bytes,
      value: bytes,
      headers: [
        ['é', Buffer.from('1')],
        ['é', bytes],
      ],
    },
  ]);

  const keys = Array.from({ length: 5000 }, (_, i) => `kéy${i % 300}`);
  const results = await Promise.all(keys.map((key, i) => producer.send({ topic, key, value: String(i) })));
  const log = await readTopic(s, topic, 7);
  const byPartition = s.partitions.map(({ partition }) => log.filter((each) => each.partition === partition));
  expect(results.map(({ partition, offset }) => Number(byPartition[partition][offset].value))).toEqual([
    ...keys.keys(),
  ]);
  expect(results.filter(({ offset }, i) => i >= 300 && offset <= results[i - 300].offset)).toEqual([]);
  const javaLike = kafkajs.Partitioners.DefaultPartitioner();
  const partitionMetadata = s.partitions.map(({ partition }) => ({ partitionId: partition, leader: 1 }));
  expect(results.map(({ partition }) => partition)).toEqual(
    keys.map((key) => javaLike({ topic, partitionMetadata, message: { key } })),
  );
  expect(await producer.registry.metrics()).toContain(`records_total{topic="${topic}",outcome="written"} 5003`);
});

test('a record that Kafka refuses fails alone, and the error says why and that it was not written', async () => {
  const s = await scenario();
  const producer = producerOf(s.servers, { 'message.max.bytes': '5MB' });
  const { topic } = s;
  const error = await failureOf(
    producer.sendBatch([
      { topic, value: 'first' },
      { topic: `${topic}.typo`, value: '' },
      { topic, partition: 3, value: '' },
      { topic, value: randomBytes(2e6) },
      { topic, value: randomBytes(6e6) },
      { topic, value: 'last' },
    ]),
  );
  const refused = (text) => ({ mayBeWritten: false, retriable: false, message: expect.stringContaining(text) });
  expect(error).toBeInstanceOf(ProduceError);
  expect(error).toMatchObject({ mayBeWritten: true, message: expect.stringContaining('4 of 6 records') });
  expect(error.results).toMatchObject([
    { offset: 0 },
    refused(`check the spelling, or create ${topic}.typo`),
    refused('has no such partition'),
    refused('MSG_SIZE_TOO_LARGE'),
    refused("does not fit kafka['message.max.bytes']"),
    { offset: 1 },
  ]);
});

function produceRequestsOf(proxy) {
  const frames = [];
  proxy.onRequest = (api, frame) => void (api === API.produce && frames.push(frame));
  return frames;
}

test.each([
  ['the newest protocol', 10],
  ['one with fixed-size counts', 8],
])('under %s, partitions share a request, and each has a result of its own', async (_, version) => {
  const s = await scenario({ partitions: 130, config: { ...KEPT, 'max.message.bytes': '2000' } });
  const proxy = await kafkaProxy(s.servers);
  // Produce is the first entry of the answer: its key, and its lowest and highest version.
  proxy.onResponse = (api, frame) => void (api === API.apiVersions && frame.writeInt16BE(version, 15));
  const producer = producerOf(proxy.servers, { 'linger.ms': '500' });
  const { topic } = s;
  await producer.sendBatch(s.partitions.slice(0, 7).map(({ partition }) => ({ topic, partition, value: 'first' })));
  const requests = produceRequestsOf(proxy);

  const valueOf = (partition) => (partition === 5 ? randomBytes(3000) : `to ${partition}`);
  const { results } = await failureOf(
    producer.sendBatch(s.partitions.map(({ partition }) => ({ topic, partition, value: valueOf(partition) }))),
  );
  expect(results).toMatchObject(
    s.partitions.map(({ partition }) =>
      partition === 5
        ? { mayBeWritten: false, message: expect.stringContaining('MSG_SIZE_TOO_LARGE') }
        : { partition, offset: partition < 7 ? 1 : 0 },
    ),
  );
  expect(requests.length).toBeLessThan(30);
  expect(requests[0].readInt16BE(6)).toBe(version);
  const log = (await readTopic(s, topic, 130)).filter(({ value }) => String(value) !== 'first');
  expect(log.map(({ partition, value }) => `${partition} ${value}`).sort()).toEqual(
    s.partitions.flatMap(({ partition }) => (partition === 5 ? [] : `${partition} to ${partition}`)).sort(),
  );
});

test('a shared request keeps within message.max.bytes', async () => {
  const s = await scenario({ partitions: 12 });
  const proxy = await kafkaProxy(s.servers);
  const requests = produceRequestsOf(proxy);
  const producer = producerOf(proxy.servers, { 'message.max.bytes': '10000', 'compression.type': 'none' });
  await producer.sendBatch(
    s.partitions.map(({ partition }) => ({ topic: s.topic, partition, value: Buffer.alloc(3000) })),
  );
  const largest = Math.max(...requests.map(({ length }) => length));
  expect(largest).toBeGreaterThan(6000);
  expect(largest).toBeLessThan(10_000);
});

test('while Kafka is away memory is bounded, and what times out was not written', async () => {
  const producer = producerOf('127.0.0.1:1', { 'message.timeout.ms': '2s' }, { bufferBytes: '1MiB' });
  const value = Buffer.alloc(10_000);
  const errors = await Promise.all(Array.from({ length: 1000 }, () => failureOf(producer.send({ topic: 't', value }))));
  const waited = errors.filter(({ message }) => message.includes("within kafka['message.timeout.ms']"));
  expect([waited.length, errors.at(-1).message]).toEqual([101, expect.stringContaining('fill bufferBytes=1048576')]);
  expect(waited[0].message).toContain("kafka['bootstrap.servers']");
  expect(errors.filter(({ mayBeWritten, retriable }) => mayBeWritten || !retriable)).toEqual([]);
  expect(await producer.registry.metrics()).toContain('keylane_producer_pending_bytes 0');
});

test('close waits for all that was sent, and then takes no more', async () => {
  const s = await scenario();
  const producer = producerOf(s.servers);
  for (let i = 0; i < 150_000; i++) void producer.send({ topic: s.topic, value: 'x' });
  const closed = producer.close();
  expect(await failureOf(producer.send({ topic: s.topic, value: 'late' }))).toMatchObject({ mayBeWritten: false });
  expect(await failureOf(producer.sendBatch([{ topic: s.topic, value: '' }]))).toMatchObject({
    results: [{ mayBeWritten: false }],
  });
  await closed;
  expect(await s.ends()).toEqual([150_000]);
});

test.each([
  ['main.mjs', "import { createProducer } from 'keylane/producer';"],
  ['main.cjs', "const { createProducer } = require('keylane/producer');"],
])('%s awaits nothing and closes nothing, and ends by itself with every record written', async (file, load) => {
  const s = await scenario();
  const create = `createProducer({ kafka: { 'bootstrap.servers': '${s.servers}' } })`;
  const code = `${load} ${create}; const producer = ${create};
    for (let i = 0; i < 5000; i++) producer.send({ topic: '${s.topic}', value: String(i) });`;
  project(s.dir, { [file]: code });
  expect([await service(s.dir, [file]).exited, await s.ends()]).toEqual([0, [5000]]);
});

test("a send has a span under the caller's, and its record carries that", async () => {
  const s = await scenario();
  const code = `import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
    import { trace } from '@opentelemetry/api';
    import { createProducer } from 'keylane/producer';
    const onEnd = (span) => console.log(JSON.stringify({ name: span.name, parent: span.parentSpanContext?.spanId, ...span.spanContext() }));
    new NodeTracerProvider({ spanProcessors: [{ onStart() {}, onEnd }] }).register();
    const producer = createProducer({ kafka: { 'bootstrap.servers': '${s.servers}' } });
    await trace.getTracer('t').startActiveSpan('request', (span) =>
      producer.send({ topic: '${s.topic}', value: '' }).then(() => span.end()));`;
  project(s.dir, { 'main.mjs': code }, ['@opentelemetry']);
  const run = service(s.dir, ['main.mjs']);
  expect(await run.exited).toBe(0);
  const [send, request] = run.lines;
  expect(send).toMatchObject({ name: `send ${s.topic}`, parent: request.spanId });
  expect((await readTopic(s, s.topic))[0].text).toEqual({ traceparent: `00-${send.traceId}-${send.spanId}-01` });
});

test("a handler's produce takes a partition and a timestamp, and its thread can have a producer too", async () => {
  const s = await scenario();
  const topic = await s.createTopic(`${s.topic}.out`, 3, KEPT);
  project(s.dir, {
    'handler.mjs': `import { createProducer } from 'keylane/producer';
      const producer = createProducer({ kafka: { 'bootstrap.servers': '${s.servers}' } });
      export default async (_, { produce }) => {
        await produce({ topic: '${topic}', value: 'own', partition: 2, timestamp: 7 });
        await producer.send({ topic: '${topic}', value: 'shared', partition: 2, timestamp: 8 });
      };`,
  });
  await s.produce(1);
  const worker = s.worker({ env: { KEYLANE_HANDLER: `${s.dir}/handler.mjs`, KEYLANE_WORKERS: '2' } });
  await until('the commit', async () => worker.status !== undefined || (await s.committed())[0] === 1);
  expect(await worker.stop()).toBe(0);
  expect(await readTopic(s, topic, 3)).toMatchObject([7, 8].map((timestamp) => ({ partition: 2, timestamp })));
});
