import { describe, expect, test } from 'vitest';
import { KNOWN_FILES } from '../../src/schema-registry/protobuf-known.js';
import { decoderFor, failure } from './mock-registry.js';

const HUGE = [0xfe, 0xff, 0xff, 0xff, 0x07];

describe('Avro', () => {
  const record = (name: string, type: unknown, more = {}) => ({
    type: 'record',
    name,
    fields: [{ name: 'a', type, ...more }],
  });

  test.each([
    ['a small long', 'long', [2], 1n],
    ['200,000 nulls', { type: 'array', items: 'null' }, [0x80, 0xb5, 0x18, 0], Array(200_000).fill(null)],
    ['a block with its size', { type: 'array', items: 'int' }, [3, 4, 2, 4, 2, 6, 0], [1, 2, 3]],
    ['a few nulls', { type: 'array', items: 'null' }, [4, 0], [null, null]],
    ['a union of int and long', ['int', 'long'], [2, 2], 1n],
    ['an ambiguous union', ['int', 'double', 'long'], [4, 2], { long: 1n }],
    ['null in an ambiguous union', ['null', 'int', 'double'], [0], null],
    ['a default of the wrong branch', record('R', ['string', 'null'], { default: null }), [2], { a: null }],
    ['a recursive record', record('R', ['null', 'R']), [2, 0], { a: { a: null } }],
    [
      'a field with an inherited name',
      { type: 'record', name: 'R', fields: [{ name: 'constructor', type: 'int' }] },
      [2],
      { constructor: 1 },
    ],
  ])('%s is decoded', async (_, schema, payload, expected) => {
    expect(await (await decoderFor('AVRO', schema))(payload)).toEqual(expected);
  });

  test('every long comes back exactly', async () => {
    const decode = await decoderFor('AVRO', 'long');
    for (let bits = 0n; bits < 63n; bits++) {
      for (const long of [2n ** bits - 1n, 2n ** bits, 2n ** bits + 1n, -(2n ** bits), -(2n ** bits) - 1n]) {
        const bytes = [];
        for (let rest = (long << 1n) ^ (long >> 63n); rest > 0n || bytes.length === 0; rest >>= 7n) {
          bytes.push(Number(rest & 127n) + (rest > 127n ? 128 : 0));
        }
        expect(await decode(bytes)).toBe(long);
      }
    }
  });

  test('a union of references names the event', async () => {
    const decode = await decoderFor('AVRO', ['x.A', 'x.B'], ['x.A', 'x.B'], {
      'x.A': [record('x.A', 'int')],
      'x.B': [record('x.B', 'long')],
    });
    expect(await decode([2, 2])).toEqual({ 'x.B': { a: 1n } });
  });

  test.each([
    ['a huge array', { type: 'array', items: 'int' }, HUGE, 'ends too soon'],
    ['a huge array of nulls', { type: 'array', items: 'null' }, [...HUGE, 0], 'take no bytes'],
    ['a huge map', { type: 'map', values: 'null' }, HUGE, 'ends too soon'],
    ['a huge string', 'string', HUGE, 'ends too soon'],
    ['a negative length', 'string', [1], 'negative length'],
    ['an int of 33 bits', 'int', [0x80, 0x80, 0x80, 0x80, 0x10], '32 bits'],
    ['a long of 65 bits', 'long', [...Array(9).fill(0xff), 2], '64 bits'],
    ['a boolean of 2', 'boolean', [2], 'boolean'],
    ['a third branch of two', ['null', 'int'], [4], 'branch'],
    ['endless nesting', record('R', ['null', 'R']), Buffer.alloc(500_000, 2), 'too deeply'],
  ])('%s fails for good', async (_, schema, payload, reason) => {
    expect(await failure((await decoderFor('AVRO', schema))(payload))).toMatch(RegExp(`^PermanentError.*${reason}`));
  });
});

describe('Protobuf', () => {
  const proto3 = (text: string) => `syntax = "proto3"; ${text}`;
  const SCHEMA = proto3('message A { string s = 1; A a = 2; repeated fixed64 n = 3; }');

  test('the first message may be written as a list of one, and unknown fields are passed over', async () => {
    expect(await (await decoderFor('PROTOBUF', SCHEMA))([2, 0, 10, 1, 120, 72, 1])).toEqual({ s: 'x', a: null, n: [] });
  });

  test.each([
    ['no indexes', []],
    ['a negative count', [1]],
    ['a huge count', [...HUGE, 0, 0]],
    ['a negative index', [2, 1]],
    ['an index past the last message', [2, 2]],
    ['a huge string', [0, 10, ...HUGE]],
    ['a huge message', [0, 18, ...HUGE]],
    ['a huge packed list', [0, 26, 0xf8, 0xff, 0xff, 0xff, 0x07]],
    ['a string that is cut short', [0, 10, 2, 120]],
    ['a zero after the last field', [0, 10, 1, 120, 0]],
    ['endless groups', [0, ...Buffer.alloc(100_000, 0x4b)]],
  ])('%s fails for good', async (_, payload) => {
    expect(await failure((await decoderFor('PROTOBUF', SCHEMA))(payload))).toMatch(
      /^PermanentError.*cannot be decoded/,
    );
  });

  test('a map that is spelled as its entries is a map, and they count among the indexes', async () => {
    const decode = await decoderFor(
      'PROTOBUF',
      proto3(`package p; message A {
      repeated .p.A.MEntry m = 1;
      message MEntry { option map_entry = true; string key = 1; B value = 2; }
      message B { int32 n = 1; } }`),
    );
    expect(await decode([0, 10, 7, 10, 1, 120, 18, 2, 8, 5])).toEqual({ m: { x: { n: 5 } } });
    expect(await decode([4, 0, 2, 8, 5])).toEqual({ n: 5 });
  });

  test('every built-in file can be imported with no reference, and custom options are passed over', async () => {
    const files = [...KNOWN_FILES.keys(), 'confluent/meta.proto'];
    const decode = await decoderFor(
      'PROTOBUF',
      proto3(`${files.map((name) => `import "${name}";`).join('')}
      extend google.protobuf.FieldOptions { bool secret = 50000; }
      message A { confluent.type.Decimal d = 1 [(secret) = true, (confluent.field_meta) = {
        params: [{ key: "scale", value: "2" }, { key: "precision", value: "4" }], tags: ["PII"] }]; }`),
    );
    expect(await decode([0, 10, 5, 10, 1, 7, 24, 2])).toEqual({ d: { value: Buffer.of(7), precision: 0, scale: 2 } });
  });

  test('a built-in file that is a reference too is defined once', async () => {
    const name = 'google/protobuf/timestamp.proto';
    const schema = proto3(`import "${name}"; message A { google.protobuf.Timestamp at = 1; }`);
    const timestamp = proto3('package google.protobuf; message Timestamp { int64 seconds = 1; int32 nanos = 2; }');
    const decode = await decoderFor('PROTOBUF', schema, [name], { [name]: [timestamp] });
    expect(await decode([0, 10, 2, 8, 1])).toEqual({ at: { seconds: 1n, nanos: 0 } });
  });

  test.each([
    ['text', 'message A { required int32 a = 1; optional int64 b = 2 [default = 7]; }'],
    ['a descriptor', 'IhwKAUESCQoBYRgBIAIoBRIMCgFiGAIgASgDOgE3'],
  ])('proto2 as %s has defaults and required fields', async (_, schema) => {
    const decode = await decoderFor('PROTOBUF', schema);
    expect(await decode([0, 8, 1])).toEqual({ a: 1, b: 7n });
    expect(await failure(decode([0]))).toMatch(/^PermanentError/);
  });
});

describe('JSON Schema', () => {
  const draft = (name: string) => `https://json-schema.org/draft/${name}/schema`;

  test.each([
    ['draft 4', { $schema: 'http://json-schema.org/draft-04/schema#', id: 'a', type: 'string' }, '"a"', '1'],
    ['draft 7', { $schema: 'http://json-schema.org/draft-07/schema#', items: [{ type: 'string' }] }, '["a",1]', '[1]'],
    ['draft 2019-09', { $schema: draft('2019-09'), dependentRequired: { a: ['b'] } }, '{"a":1,"b":2}', '{"a":1}'],
    ['draft 2020-12', { $schema: draft('2020-12'), prefixItems: [{ type: 'string' }] }, '["a",1]', '[1]'],
    ['unknown words', { type: 'string', format: 'iban', 'connect.index': 0, $async: true }, '"a"', '1'],
    ["Java's escapes", { pattern: '^a\\_b$' }, '"a_b"', '"ab"'],
    ["draft 4's bounds", { minimum: 1, exclusiveMinimum: true, maximum: 2, exclusiveMaximum: false }, '2', '1'],
    ["OpenAPI's nullable", { nullable: true, allOf: [{ type: 'string' }] }, '"a"', '1'],
    ['cents', { multipleOf: 0.01 }, '19.99', '19.995'],
    ['an inherited name', { required: ['toString'] }, '{"toString":1}', '{}'],
  ])('a schema with %s is applied', async (_, schema, good, bad) => {
    const decode = await decoderFor('JSON', schema);
    expect(JSON.stringify(await decode(good))).toBe(good);
    expect(await failure(decode(bad))).toMatch(/^PermanentError.*breaks the rule/);
  });

  test.each([
    ['no $id', undefined, undefined],
    ['an $id at the root', 'https://example.com/s/order.json', undefined],
    ['an $id that is its name', 'https://example.com/s/order.json', 'https://example.com/s/address.json'],
    ['an $id that is not its name', 'https://example.com/s/order.json', 'https://example.com/other.json'],
  ])('a diamond of references is followed with %s', async (_, $id, addressId) => {
    const city = { $ref: 'address.json#/definitions/city' };
    const decode = await decoderFor(
      'JSON',
      { $id, properties: { to: city, by: { $ref: 'people/customer.json' } } },
      ['address.json', 'people/customer.json'],
      {
        'address.json': [
          { $id: addressId, definitions: { city: { $ref: '#/definitions/text' }, text: { type: 'string' } } },
        ],
        'people/customer.json': [{ properties: { home: city } }, 'address.json'],
      },
    );
    expect(await decode('{"to":"a","by":{"home":"b"}}')).toEqual({ to: 'a', by: { home: 'b' } });
    expect(await failure(decode('{"to":1}'))).toMatch(/breaks the rule/);
    expect(await failure(decode('{"by":{"home":1}}'))).toMatch(/breaks the rule/);
  });

  test('only an integer that a number cannot hold is a bigint', async () => {
    const decode = await decoderFor('JSON', true);
    expect(await decode('[9007199254740991,-9007199254740993,"\\"9007199254740993",0.12345678901234567,1e21]')).toEqual(
      [9007199254740991, -9007199254740993n, '"9007199254740993', 0.12345678901234566, 1e21],
    );
  });

  test('large integers are not refused for rounding to the same number', async () => {
    const decode = await decoderFor('JSON', { uniqueItems: true, items: { type: 'integer' } });
    expect(await decode('[9223372036854775806,9223372036854775807]')).toEqual([2n ** 63n - 2n, 2n ** 63n - 1n]);
    expect(await failure(decode('[9223372036854775806,"a"]'))).toMatch(/^PermanentError/);
    expect(await failure(decode('[1,1]'))).toMatch(/^PermanentError/);
    const either = await decoderFor('JSON', { oneOf: [{ maximum: 2 ** 60 }, { minimum: 2 ** 60 }] });
    expect(await either(String(2n ** 60n + 1n))).toBe(2n ** 60n + 1n);
  });

  test("a failure names the schema's rule, and no key or value of the record", async () => {
    const decode = await decoderFor('JSON', { additionalProperties: { type: 'integer' } });
    expect(await failure(decode('{"secret":"secret"}'))).toBe(
      'PermanentError: the input cannot be decoded with schema 1: it breaks the rule at #/additionalProperties/type',
    );
    expect(await failure(decode('secret'))).toMatch(/: it is not valid JSON in UTF-8$/);
    expect(await failure(decode([34, 0xff, 34]))).toMatch(/not valid JSON/);
  });
});

test.each([
  ['AVRO', 'Nothing', 'the type "Nothing"'],
  ['AVRO', { type: 'fixed', name: 'F' }, 'size'],
  ['PROTOBUF', 'message A { optional Nothing a = 1; }', 'Nothing'],
  ['JSON', { $ref: 'nothing.json' }, 'nothing.json.*validate: false'],
  ['XML', '', 'XML'],
])('a record waits for a schema of %s that cannot be compiled', async (type, schema, reason) => {
  expect(await failure((await decoderFor(type, schema))([0]))).toMatch(
    RegExp(`^RetryLaterError: schema 1 cannot be compiled.*${reason}`),
  );
});
