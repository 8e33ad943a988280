import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { blocksOf } from '../support/doc-blocks.js';
import { scenario } from '../support/scenario.js';

const TRACES = ['a', 'b'].map((digit) => ({ traceId: digit.repeat(32), spanId: digit.repeat(16) }));

/** The page's sample, with a topic of the test's own and an exporter that writes JSON where it would print. */
function installSample(dir, topic) {
  const [{ code }] = blocksOf('docs/tracing.md').filter(({ language }) => language === 'ts');
  const redirect = `import { appendFileSync } from 'node:fs';
    console.dir = (span) => appendFileSync(${JSON.stringify(join(dir, 'spans'))}, JSON.stringify(span) + '\\n');`;
  writeFileSync(join(dir, 'handler.ts'), `${redirect}\n${code.replace("'confirmations'", `'${topic}'`)}`);
  mkdirSync(join(dir, 'node_modules'));
  symlinkSync(root, join(dir, 'node_modules/keylane'));
  symlinkSync(join(root, 'node_modules/@opentelemetry'), join(dir, 'node_modules/@opentelemetry'));
  return join(dir, 'handler.ts');
}

test("the sample in docs/tracing.md continues each record's trace, and passes it on", async () => {
  const s = await scenario();
  const out = await scenario();
  const [first, second] = TRACES.map(({ traceId, spanId }) => ({ traceparent: `00-${traceId}-${spanId}-01` }));
  const records = [
    { headers: first, value: '{"id":"0"}' },
    { headers: second, value: '{"id":"1"}' },
    { value: '{"id":"2"}' },
    { headers: { traceparent: Buffer.from([255, 0]) }, value: '{"id":"3"}' },
    { headers: first, value: 'not JSON' },
  ];
  await s.produce(records.length, { make: (i) => records[i] });
  const worker = s.worker({
    env: {
      KEYLANE_HANDLER: installSample(s.dir, out.topic),
      KEYLANE_DEAD_LETTER_TOPIC: await s.createTopic(`${s.topic}-dead`),
    },
  });
  out.worker({ handle: (record, _, { note }) => note([Number(String(record.key)), record.headerText('traceparent')]) });
  await s.caughtUp();
  expect(await worker.stop()).toBe(0);
  await out.caughtUp();

  const spans = readFileSync(join(s.dir, 'spans'), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line))
    .sort((a, b) => a.attributes['messaging.kafka.offset'] - b.attributes['messaging.kafka.offset']);
  const parents = spans.map(({ parentSpanContext: p }) => p && { traceId: p.traceId, spanId: p.spanId });
  expect(parents).toEqual([TRACES[0], TRACES[1], undefined, undefined, TRACES[0]]);
  expect(new Set(spans.map(({ traceId }) => traceId)).size).toBe(4);
  expect(spans.map(({ status }) => status.code)).toEqual([0, 0, 0, 0, 2]);
  expect(out.notes().sort()).toEqual(spans.slice(0, 4).map(({ traceId, id }, i) => [i, `00-${traceId}-${id}-01`]));
});
