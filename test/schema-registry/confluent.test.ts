import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createRecord } from '../../src/handler/testing-record.js';
import { createDecoder } from '../../src/schema-registry/index.js';
import { failure, startRegistry } from './mock-registry.js';

interface Fixture {
  records: Record<string, { key?: string; value?: string; headers: object }>;
  answers: Record<string, unknown>;
}

const fixture = (name: string): Fixture =>
  JSON.parse(readFileSync(new URL(`../fixtures/schema-registry/${name}.json`, import.meta.url), 'utf8'));
const { records, answers } = fixture('confluent');

const bytes = (hex?: string) => (hex === undefined ? null : Buffer.from(hex, 'hex'));
const start = async () => createDecoder({ url: (await startRegistry(answers)).url });

function recordOf(name: string) {
  const { key, value, headers } = records[name];
  const decoded = Object.fromEntries(Object.entries(headers).map(([header, hex]) => [header, bytes(hex)]));
  return createRecord({ key: bytes(key), value: bytes(value), headers: decoded });
}

const customer = { name: 'Zoë', home: { city: 'Oslo' } };
const VALUES = {
  avro: {
    id: 2n ** 63n - 1n,
    customer,
    shipTo: { city: 'Bergen' },
    note: 'ring',
    parent: -(2n ** 63n),
    payment: { 'shop.Transfer': { iban: 'NO93' } },
    status: 'PAID',
    at: 1704067200000n,
    day: 10,
    total: bytes('04d2'),
    counts: { a: [1, -2] },
    hash: bytes('0102'),
    gift: true,
    weight: 1.5,
    rate: 0.1,
  },
  json: { id: 2n ** 63n - 1n, customer, shipTo: { city: 'Bergen' } },
  protobuf: {
    id: -(2n ** 63n),
    serial: 2n ** 64n - 1n,
    customer,
    ship_to: { city: 'Bergen' },
    status: 'PAID',
    at: { seconds: 1704067200n, nanos: 0 },
    total: { currency_code: 'NOK', units: 12n, nanos: 0 },
    notes: { '9223372036854775807': 'last' },
    deltas: [-1n, 2n ** 53n + 1n],
    iban: 'NO93',
    blob: bytes('0102'),
  },
  'protobuf empty': {
    id: 0n,
    serial: 0n,
    customer: null,
    ship_to: null,
    status: 'NEW',
    at: null,
    total: null,
    notes: {},
    deltas: [],
    blob: bytes(''),
  },
  'protobuf second': { order_id: 'o1' },
  'protobuf nested': { percent: 25 },
};

test.each(Object.entries(VALUES))("Confluent's %s is decoded, by a prefix and by a header", async (name, expected) => {
  const { value, decode } = await start();
  expect(await value(recordOf(name))).toEqual(expected);
  expect(await value(recordOf(`${name} header`))).toEqual(expected);
  expect(await decode(new Uint8Array([9, ...recordOf(name).value!]).subarray(1))).toEqual(expected);
});

test.each(Object.entries(VALUES))("Confluent's %s is decoded with Apicurio's answers", async (name, expected) => {
  const apicurio = fixture('apicurio');
  const { decode } = createDecoder({ url: (await startRegistry(apicurio.answers)).url });
  expect(await decode(bytes(apicurio.records[name].value))).toEqual(expected);
});

test('a schema of plain bytes has no length', async () => {
  expect(await (await start()).value(recordOf('avro bytes'))).toEqual(bytes('010203'));
});

test('a key has its own header, and what is null stays null', async () => {
  const { key, value, decode } = await start();
  expect(await key(recordOf('avro key'))).toBe('order-1');
  expect(await key(recordOf('avro key header'))).toBe('order-1');
  expect([await value(recordOf('avro key')), await key(recordOf('avro')), await decode(null)]).toEqual([
    null,
    null,
    null,
  ]);
});

test.each(['avro', 'json'])('%s that is cut short anywhere, or has a byte more, fails for good', async (name) => {
  const { decode } = await start();
  const whole = recordOf(name).value!;
  for (let length = 0; length < whole.length; length++) {
    expect(await failure(decode(whole.subarray(0, length)))).toMatch(/^PermanentError/);
  }
  expect(await failure(decode(Buffer.concat([whole, Buffer.of(0)])))).toMatch(/^PermanentError/);
});

test.each(['avro', 'json', 'protobuf'])(
  'damaged %s is decoded or fails for good, and is never quoted',
  async (name) => {
    const { decode } = await start();
    const whole = recordOf(name).value!;
    const damage = fc.tuple(fc.integer({ min: 5, max: whole.length - 1 }), fc.uint8Array({ maxLength: 8 }));
    const property = fc.asyncProperty(damage, async ([at, junk]) => {
      const damaged = Buffer.from(whole);
      Buffer.from(junk).copy(damaged, at);
      await decode(damaged).catch((error: Error) => {
        expect([error.name, error.cause]).toEqual(['PermanentError', undefined]);
        expect(error.message).not.toMatch(/Oslo|Bergen|Zo/);
      });
    });
    await fc.assert(property, { numRuns: 500 });
  },
);

test.each([
  ['text', { value: '{"id":1}' }, 'magic byte'],
  ['nothing', { value: '' }, 'too short'],
  ['a negative id', { value: bytes('00ffffffff') }, 'negative'],
  ['a short GUID', { value: '', headers: { __value_schema_id: bytes('0102') } }, 'holds no schema id'],
])('%s fails for good, with no request', async (_, fields, reason) => {
  const { url, requests } = await startRegistry();
  expect(await failure(createDecoder({ url }).value(createRecord(fields)))).toMatch(
    RegExp(`^PermanentError.*${reason}`),
  );
  expect(requests).toEqual([]);
});
