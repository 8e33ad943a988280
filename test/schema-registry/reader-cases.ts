// Values for Confluent's deserializers to read. test/fixtures/schema-registry/readers.ts hands them over.
import { entryOf, Subjects } from './subjects.js';

const record = (name: string, fields: object, defaults: object = {}) => ({
  type: 'record',
  name: `shop.${name}`,
  fields: Object.entries(fields).map(([name, type]) => ({ name, type, default: defaults[name] })),
});

export const PROTOS = {
  'address.proto': 'syntax = "proto3"; package shop; message Address { string city = 1; }',
  'order.proto': `syntax = "proto3"; package shop; import "address.proto"; import "google/protobuf/timestamp.proto";
    enum Status { NEW = 0; PAID = 1; }
    message Order {
      int64 id = 1; uint64 serial = 2; Address to = 3; Status status = 4; google.protobuf.Timestamp at = 5;
      map<int64, string> notes = 6; repeated sint64 deltas = 7; oneof payment { string card = 8; string iban = 9; }
      optional int32 coupon = 10; bytes blob = 11; double rate = 12;
    }
    message Refund { message Reason { string text = 1; } message Line { message Tax { int32 percent = 1; } } string why = 1; }`,
};

export function subjectsForReaders(): Subjects {
  const subjects = new Subjects();
  const add = (subject: string, ...entry: Parameters<typeof entryOf>) => subjects.add(subject, entryOf(...entry));
  add('shop.Address', 'AVRO', record('Address', { city: 'string' }));
  const order = {
    ...{ id: 'long', to: 'shop.Address', note: ['null', 'string'], gift: 'boolean', weight: 'float', rate: 'double' },
    payment: [record('Card', { last4: 'string' }), record('Transfer', { iban: 'string' })],
    status: { type: 'enum', name: 'Status', symbols: ['NEW', 'PAID'] },
    counts: { type: 'map', values: { type: 'array', items: 'int' } },
    hash: { type: 'fixed', name: 'Hash', size: 2 },
  };
  add(
    'avro-value',
    'AVRO',
    record('Order', order, { note: null, status: 'PAID', hash: '\u00ff\u0001' }),
    'shop.Address',
  );
  const logical = {
    at: { type: 'long', logicalType: 'timestamp-micros' },
    day: { type: 'int', logicalType: 'date' },
    total: { type: 'bytes', logicalType: 'decimal', precision: 30, scale: 2 },
    fee: { type: 'fixed', name: 'Fee', size: 4, logicalType: 'decimal', precision: 9, scale: 3 },
    uuid: { type: 'string', logicalType: 'uuid' },
  };
  add('logical-value', 'AVRO', record('Logical', logical));
  add('longs-value', 'AVRO', { type: 'array', items: 'long' });
  add('bytes-value', 'AVRO', 'bytes');
  add('avro-key', 'AVRO', 'string');
  const $schema = 'http://json-schema.org/draft-07/schema#';
  add('address.json', 'JSON', { $schema, type: 'object', required: ['city'] });
  const properties = { id: { type: 'integer' }, to: { $ref: 'address.json' }, at: { type: 'string' } };
  add('json-value', 'JSON', { $schema, title: 'Order', type: 'object', properties }, 'address.json');
  add('address.proto', 'PROTOBUF', PROTOS['address.proto']);
  add('protobuf-value', 'PROTOBUF', PROTOS['order.proto'], 'address.proto');
  return subjects;
}

export interface ReaderCase {
  topic: string;
  part?: 'key';
  message?: string;
  value: unknown;
  /** What the readers must give, as JSON. Bytes are in hex, and Protobuf is in its own JSON mapping. */
  read: unknown;
  /** Where the JavaScript reader has another form. Null if it cannot hold the value. */
  readInJs?: unknown;
}

const to = { city: 'Tromsø 🚲' };
const at = new Date('2024-01-01T00:00:00.123Z');
const uuid = '123e4567-e89b-12d3-a456-426614174000';
const order = { id: -5, to, gift: true, weight: 1.5, rate: 0.1, counts: { a: [1, -2], b: [] } };
const readOrder = { ...order, note: null, status: 'PAID', hash: 'ff01' };

export const CASES: Record<string, ReaderCase> = {
  avro: {
    topic: 'avro',
    value: { ...order, payment: { 'shop.Transfer': { iban: 'NO93' } } },
    read: { ...readOrder, payment: { iban: 'NO93' } },
    readInJs: { ...readOrder, payment: { 'shop.Transfer': { iban: 'NO93' } } },
  },
  'avro logical types': {
    topic: 'logical',
    value: { at, day: new Date('1969-12-30'), total: '-12345678901234567890.12', fee: 0.128, uuid },
    read: {
      at: '2024-01-01 00:00:00.123000+00:00',
      day: '1969-12-30',
      total: '-12345678901234567890.12',
      fee: '0.128',
      uuid,
    },
    readInJs: null,
  },
  'avro longs': {
    topic: 'longs',
    value: [2n ** 63n - 1n, -(2n ** 63n)],
    read: ['9223372036854775807', '-9223372036854775808'],
    readInJs: null,
  },
  'avro bytes': { topic: 'bytes', value: Buffer.of(1, 2, 3), read: '010203' },
  'avro key': { topic: 'avro', part: 'key', value: 'order-1', read: 'order-1' },
  json: { topic: 'json', value: { id: 1, to, at }, read: { id: 1, to, at: at.toISOString() } },
  'json long': { topic: 'json', value: { id: 2n ** 63n - 1n }, read: { id: '9223372036854775807' }, readInJs: null },
  protobuf: {
    topic: 'protobuf',
    message: 'Order',
    value: {
      ...{ id: -(2n ** 63n), serial: 2n ** 64n - 1n, to, status: 'PAID', at, notes: { 12345678: 'a' } },
      ...{ deltas: [-1, 2n ** 53n + 1n], iban: '', coupon: 0, blob: Buffer.of(1, 2), rate: 0.1 },
    },
    read: {
      ...{ id: '-9223372036854775808', serial: '18446744073709551615', to, status: 'PAID', at: at.toISOString() },
      ...{ notes: { 12345678: 'a' }, deltas: ['-1', '9007199254740993'], iban: '', coupon: 0, blob: 'AQI=', rate: 0.1 },
    },
  },
  'protobuf empty': { topic: 'protobuf', message: 'Order', value: {}, read: {} },
  'protobuf second': { topic: 'protobuf', message: 'Refund', value: { why: 'late' }, read: { why: 'late' } },
  'protobuf nested': { topic: 'protobuf', message: 'Refund.Line.Tax', value: { percent: 25 }, read: { percent: 25 } },
};
