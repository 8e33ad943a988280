import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { blocksOf } from '../support/doc-blocks.js';
import { deadLetters, readTopic } from '../support/read-topic.js';
import { scenario } from '../support/scenario.js';
import { project, service } from '../support/service.js';

const TRACES = ['a', 'b'].map((digit) => ({ traceId: digit.repeat(32), spanId: digit.repeat(16) }));
const parentOf = ({ traceId, spanId, id = spanId }) => `00-${traceId}-${id}-01`;
const [first, second] = TRACES.map((each) => ({ traceparent: parentOf(each) }));
const [CONSUMER, PRODUCER, ERROR] = [4, 3, 2];

/** A project with the page's set-up, whose exporter writes JSON where it would print. */
async function traced(records, files) {
  const s = await scenario();
  await s.produce(records.length, { make: (i) => ({ value: '{}', ...records[i] }) });
  const [{ code }] = blocksOf('docs/guides/tracing.md').filter(({ language }) => language === 'ts');
  const file = join(s.dir, 'spans');
  const redirect = `import { appendFileSync } from 'node:fs';
    console.dir = (span) => appendFileSync(${JSON.stringify(file)}, JSON.stringify(span) + '\\n');`;
  project(s.dir, { 'tracing.mts': redirect + code, 'tracing.mjs': redirect + code, spans: '', ...files }, [
    '@opentelemetry',
  ]);
  const spans = () => (readFileSync(file, 'utf8').match(/.+/g) ?? []).map((line) => JSON.parse(line));
  const run = async (env = {}) => {
    const worker = s.worker({
      cwd: s.dir,
      env: { KEYLANE_HANDLER: 'handler.mjs', KEYLANE_PRELOAD: 'tracing.mts', ...env },
    });
    await s.caughtUp();
    expect(await worker.stop()).toBe(0);
    return spans();
  };
  return { s, run, spans };
}

const byOffset = (spans) =>
  spans
    .filter(({ kind }) => kind === CONSUMER)
    .sort((a, b) => a.attributes['messaging.kafka.offset'] - b.attributes['messaging.kafka.offset']);

test('an SDK that has registered with an older copy of the API gets the spans, and none sees the call before', async () => {
  const handler = `import { AsyncLocalStorage } from 'node:async_hooks';
    globalThis[Symbol.for('opentelemetry.js.api.1')].version = '1.0.0';
    const storage = new AsyncLocalStorage();
    export default (record, { produce }) => {
      const value = String(storage.getStore());
      storage.enterWith(record.id);
      return produce({ topic: record.topic + '-out', key: String(record.offset), value });
    };`;
  const { s, run } = await traced([{ headers: first }, { headers: second }], { 'handler.mjs': handler });
  const out = await s.createTopic(`${s.topic}-out`);
  const traceIds = TRACES.map(({ traceId }) => traceId);
  expect(byOffset(await run()).map(({ traceId }) => traceId)).toEqual(traceIds);
  const produced = (await readTopic(s, out)).sort((a, b) => a.key - b.key);
  expect(produced.map(({ text }) => text.traceparent.split('-')[1])).toEqual(traceIds);
  expect(produced.map(({ value }) => String(value))).toEqual(['undefined', 'undefined']);
});

test("each call continues its record's trace, and what it produces and its dead letter carry that on", async () => {
  const records = [
    { headers: { ...first, baggage: 'tenant=acme' } },
    { headers: second },
    {},
    { headers: { traceparent: Buffer.from([255, 0]) } },
    { headers: first, value: 'not JSON' },
  ];
  const handler = `import { trace } from '@opentelemetry/api';
    export default async (record, { produce }) => {
      record.json();
      await new Promise((resolve) => setTimeout(resolve, 5));
      trace.getTracer('own').startSpan('own ' + record.offset).end();
      const headers = record.offset === 1 ? { traceparent: 'its own' } : {};
      await produce({ topic: record.topic + '-out', key: String(record.offset), value: '', headers });
    };`;
  const { s, run } = await traced(records, { 'handler.mjs': handler });
  const out = await s.createTopic(`${s.topic}-out`);
  const dead = await deadLetters(s);
  const spans = await run(dead.env);

  const calls = byOffset(spans);
  expect(calls.map(({ parentSpanContext: p }) => p && parentOf(p))).toEqual(
    [first, second, {}, {}, first].map(({ traceparent }) => traceparent),
  );
  expect(new Set(calls.map(({ traceId }) => traceId)).size).toBe(4);
  expect(calls[0]).toMatchObject({ name: `process ${s.topic}`, status: { code: 0 } });
  expect(calls[0].attributes).toEqual({
    'messaging.system': 'kafka',
    'messaging.operation.name': 'process',
    'messaging.operation.type': 'process',
    'messaging.destination.name': s.topic,
    'messaging.destination.partition.id': '0',
    'messaging.consumer.group.name': s.group,
    'messaging.kafka.offset': 0,
    'keylane.attempt': 1,
  });
  expect(calls[4]).toMatchObject({ status: { code: ERROR }, attributes: { 'error.type': 'PermanentError' } });
  const produced = (await readTopic(s, out)).sort((a, b) => a.key - b.key);
  for (const [offset, call] of calls.slice(0, 4).entries()) {
    const children = spans.filter(({ parentSpanContext }) => parentSpanContext?.spanId === call.id);
    expect(children).toMatchObject([{ name: `own ${offset}` }, { name: `send ${out}`, kind: PRODUCER }]);
    expect(produced[offset].text.traceparent).toBe(offset === 1 ? 'its own' : parentOf(children[1]));
  }
  expect(produced[0].text.baggage).toBe('tenant=acme');
  const parents = (await dead.read()).flatMap(({ headers }) => headers.filter(([key]) => key === 'traceparent'));
  expect(parents.map(([, value]) => String(value))).toEqual([parentOf(calls[4])]);
});

test('a batch starts a trace, and links to its records', async () => {
  const handler =
    'export default { handleBatch: (records, { fail }) => records.length > 1 && fail(records[2], new RangeError()) };';
  const { run } = await traced([{ headers: first }, { headers: second }, {}], { 'handler.mjs': handler });
  const [batch, retry] = await run({ KEYLANE_BATCH_RECORDS: '3', KEYLANE_BATCH_WAIT: '1s' });
  expect(batch.parentSpanContext).toBeUndefined();
  expect(batch.attributes).toMatchObject({ 'messaging.batch.message_count': 3, 'error.type': 'RangeError' });
  expect(batch.links).toMatchObject(
    TRACES.map((context, offset) => ({ context, attributes: { 'messaging.kafka.offset': offset } })),
  );
  expect(retry).toMatchObject({ attributes: { 'keylane.attempt': 2 }, status: { code: 0 }, links: [] });
});

test('a preloaded package instruments what the handler then loads, and KEYLANE_TRACING=off leaves its spans alone', async () => {
  const preload = `const { HttpInstrumentation } = require('@opentelemetry/instrumentation-http');
    require('../../tracing.mjs');
    new HttpInstrumentation().setTracerProvider(require('@opentelemetry/api').trace.getTracerProvider());`;
  const handler = `const http = require('node:http');
    module.exports = {
      setup: () => new Promise((resolve) => { const server = http.createServer((_, response) => response.end()).listen(0, '127.0.0.1', () => resolve(server.address().port)); }),
      handle: (_, { state: port }) => new Promise((resolve) => http.get({ host: '127.0.0.1', port }, (response) => response.resume().on('end', resolve))),
    };`;
  const files = { 'node_modules/observe/index.js': preload, 'handler.cjs': handler };
  const { s, run } = await traced([{ headers: first }], files);
  const env = { KEYLANE_HANDLER: 'handler.cjs', KEYLANE_PRELOAD: 'observe' };
  const spans = await run(env);
  expect(spans.map(({ name, traceId }) => [name, traceId]).sort()).toEqual(
    ['GET', 'GET', `process ${s.topic}`].map((name) => [name, TRACES[0].traceId]),
  );
  await s.produce(1);
  expect((await run({ ...env, KEYLANE_TRACING: 'off' })).slice(3).map(({ name }) => name)).toEqual(['GET', 'GET']);
});

test("on the caller's thread, a record does not join the span in which the consumer was started", async () => {
  const main = `import './tracing.mjs';
    import { trace } from '@opentelemetry/api';
    import { createConsumer } from 'keylane/consumer';
    const consumer = createConsumer({ ...JSON.parse(process.argv[2]), handler: ({ offset }) => void (offset === 1 && consumer.stop()) });
    await trace.getTracer('own').startActiveSpan('boot', () => consumer.start());
    await consumer.closed;
    await trace.getTracerProvider().getDelegate().shutdown();`;
  const { s, spans } = await traced([{ key: 'a', headers: first }, { key: 'a' }], { 'main.mjs': main });
  const options = { topics: s.topic, kafka: { 'bootstrap.servers': s.servers, 'group.id': s.group } };
  expect(await service(s.dir, ['main.mjs', JSON.stringify(options)]).exited).toBe(0);
  expect(byOffset(spans()).map(({ parentSpanContext }) => parentSpanContext?.spanId)).toEqual([
    TRACES[0].spanId,
    undefined,
  ]);
});

test.for([
  ['missing', {}, /KEYLANE_PRELOAD=early.mjs is neither a file nor an installed package/],
  ['broken', { 'early.mjs': "throw new Error('no collector')" }, /KEYLANE_PRELOAD does not load: no collector/],
  [
    'broken, and exported only to import',
    {
      'node_modules/early.mjs/package.json': { exports: { import: './index.js' } },
      'node_modules/early.mjs/index.js': "throw new Error('no collector')",
    },
    /KEYLANE_PRELOAD does not load: no collector/,
  ],
])('a preload that is %s ends the worker with status 2', async ([, files, message]) => {
  const s = await scenario({ create: false });
  project(s.dir, files);
  const worker = s.worker({ cwd: s.dir, env: { KEYLANE_PRELOAD: 'early.mjs' } });
  expect(await worker.exited).toBe(2);
  expect(worker.output.join()).toMatch(message);
});
