// How the encoder chooses a schema, and what it does when the registry fails.
import { inspect } from 'node:util';
import { type } from 'arktype';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { toFailure } from '../../src/handler/failure.js';
import { createRecord } from '../../src/handler/testing-record.js';
import { createDecoder, createEncoder } from '../../src/schema-registry/index.js';
import { failure, framed, holdClock, reply, startRegistry, startSubjects } from './mock-registry.js';
import { entryOf } from './subjects.js';

const record = (...names: string[]) => ({
  type: 'record',
  name: 'R',
  fields: names.map((name) => ({ name, type: 'int', default: 0 })),
});
const V1 = entryOf('AVRO', record('a'));
const V2 = entryOf('AVRO', record('a', 'b'));
const asked = ({ requests }: { requests: { method?: string; url?: string }[] }) =>
  requests.map(({ method, url }) => `${method} ${url}`);

describe('the schema', () => {
  test('is the latest, a version or an id, and a key has its own subject', async () => {
    const { subjects, encoder, registry } = await startSubjects();
    subjects.add('t-value', V1);
    subjects.add('t-value', V2);
    subjects.add('t-key', entryOf('AVRO', 'string'));
    subjects.add('a/b c', V1);
    expect(await encoder.value('t', { a: 1 })).toEqual(framed(2, [2, 0]));
    expect(await encoder.value('t', { a: 1 }, { version: 1 })).toEqual(framed(1, [2]));
    expect(await encoder.value('t', { a: 1 }, { id: 1 })).toEqual(framed(1, [2]));
    expect(await encoder.value('t', { a: 1 }, { subject: 'a/b c' })).toEqual(framed(1, [2]));
    expect(await encoder.encode({ a: 1 }, { id: 2 })).toEqual(framed(2, [2, 0]));
    expect(await encoder.key('t', 'k')).toEqual(framed(3, [2, 107]));
    expect(asked(registry).filter((line) => !line.startsWith('GET'))).toEqual([]);
  });

  test('that is given is looked up, and registered only if asked', async () => {
    const { subjects, encoder, decoder, registry } = await startSubjects();
    subjects.add('t-value', V1);
    expect(await encoder.value('t', {}, { type: 'AVRO', schema: record('a') })).toEqual(framed(1, [0]));
    const given = { type: 'AVRO', schema: V2.schema } as const;
    expect(await failure(encoder.value('t', {}, given))).toMatch(/^RetryLaterError.*t-value.*register: true/);
    expect(asked(registry)).toEqual(['POST /subjects/t-value', 'POST /subjects/t-value']);
    expect(await decoder.decode(await encoder.value('t', { b: 1 }, { ...given, register: true }))).toEqual({
      a: 0,
      b: 1,
    });
    await createEncoder({ url: registry.url }).value('t', {}, { ...given, register: true });
    expect(asked(registry).filter((line) => line.endsWith('/versions'))).toEqual(['POST /subjects/t-value/versions']);
  });

  test.each([
    [
      'AVRO',
      { ...record('a'), name: 'Inner' },
      { type: 'record', name: 'Outer', fields: [{ name: 'in', type: 'Inner' }] },
    ],
    ['JSON', { properties: { a: { type: 'integer' } } }, { properties: { in: { $ref: 'Inner' } } }],
    [
      'PROTOBUF',
      'syntax = "proto3"; message I { int32 a = 1; }',
      'syntax = "proto3"; import "Inner"; message O { I in = 1; }',
    ],
  ] as const)('of %s is registered with its references', async (type, inner, schema) => {
    const { subjects, encoder, decoder } = await startSubjects();
    subjects.add('inner', entryOf(type, inner));
    const options = { type, schema, references: [{ name: 'Inner', subject: 'inner', version: 1 }], register: true };
    expect(await decoder.decode(await encoder.value('t', { in: { a: 1 } }, options))).toEqual({ in: { a: 1 } });
    expect(await failure(encoder.value('t', { in: { a: 'x' } }, options))).toMatch(/^PermanentError.* at in\.a: /);
  });

  test('has its references in its own context', async () => {
    const { subjects, encoder } = await startSubjects();
    subjects.add('R', V1);
    subjects.add(':.eu:R', V2);
    subjects.add(':.eu:t', entryOf('AVRO', ['R'], 'R'));
    expect(await encoder.encode({ b: 1 }, { subject: ':.eu:t' })).toEqual(framed(3, [0, 0, 2]));
  });

  test('stays while values fit it, and a newer one takes those that do not', async () => {
    const advance = holdClock();
    const { subjects, encoder, registry } = await startSubjects();
    subjects.add('t-value', V1);
    await encoder.value('t', { a: 1 });
    subjects.add('t-value', V2);
    advance(3_600_000);
    expect(await encoder.value('t', { b: 1 })).toEqual(framed(2, [0, 2]));
    expect(await encoder.value('t', { a: 1 })).toEqual(framed(1, [2]));
    expect(await failure(encoder.value('t', { b: 1 }, { version: 1 }))).toMatch(/^PermanentError/);

    const refusal = 'PermanentError: the value does not fit schema 2 of t-value at c: R has no such field';
    expect(await failure(encoder.value('t', { c: 1 }))).toBe(refusal);
    const before = registry.requests.length;
    for (let count = 0; count < 50; count++) expect(await failure(encoder.value('t', { c: 1 }))).toBe(refusal);
    expect(registry.requests).toHaveLength(before);
    subjects.add('t-value', entryOf('AVRO', record('c')));
    advance(1001);
    expect(await encoder.value('t', { c: 1 })).toEqual(framed(3, [2]));
  });

  test.each([
    [{ domainRules: [{ kind: 'TRANSFORM', type: 'ENCRYPT', mode: 'WRITEREAD' }] }, true],
    [{ encodingRules: [{ kind: 'TRANSFORM', type: 'ENCRYPT_PAYLOAD', mode: 'WRITEREAD' }] }, true],
    [{ domainRules: [{ kind: 'TRANSFORM', type: 'ENCRYPT', mode: 'WRITEREAD', disabled: true }] }, false],
    [
      { domainRules: [{ kind: 'CONDITION', type: 'CEL', mode: 'WRITE' }], migrationRules: [{ kind: 'TRANSFORM' }] },
      false,
    ],
  ])('with the rules %j is refused: %s', async (ruleSet, refused) => {
    const { subjects, encoder } = await startSubjects();
    subjects.add('t-value', { ...V1, ruleSet });
    for (const options of [{}, { id: 1 }, { type: 'AVRO', schema: V1.schema } as const]) {
      if (refused) expect(await failure(encoder.value('t', {}, options))).toMatch(/^RetryLaterError.*data contract/);
      else expect(await encoder.value('t', {}, options)).toEqual(framed(1, [0]));
    }
  });

  test("that cannot be compiled is not the record's fault", async () => {
    const { subjects, encoder } = await startSubjects();
    subjects.add('t-value', entryOf('AVRO', 'Nothing'));
    expect(toFailure(await encoder.value('t', 1).catch((error) => error))).toMatchObject({
      kind: 'retry-later',
      blameless: true,
      message: expect.stringMatching(/^schema 1 cannot be used for encoding.*Nothing/),
    });
  });
});

test('a tombstone needs no registry', async () => {
  const { encoder, registry } = await startSubjects();
  const all = [encoder.value('t', null), encoder.key('t', null), encoder.encode(null, { id: 1 })];
  expect(await Promise.all(all)).toEqual([null, null, null]);
  expect(registry.requests).toEqual([]);
});

describe('an outage', () => {
  test('is retried later, and cached schemas work through it', async () => {
    const advance = holdClock();
    const { subjects, encoder, registry, serve } = await startSubjects();
    subjects.add('t-value', V1);
    registry.respond = reply(503, '');
    expect(await failure(encoder.value('t', {}))).toMatch(/^RetryLaterError.*answered 503/);
    registry.respond = serve;
    advance(1001);
    await Promise.all(Array.from({ length: 100 }, () => encoder.value('t', {})));
    expect(registry.requests).toHaveLength(3);
    await registry.close();
    expect(await encoder.value('t', { a: 1 })).toEqual(framed(1, [2]));
    expect(await failure(encoder.value('t', { b: 1 }))).toMatch(/^RetryLaterError.* at b: .*newer.*cannot be reached/);
  });

  test.each([
    [{}, 'no schema under t-value'],
    [{ version: 4 }, 'no version 4 under t-value'],
    [{ id: 9 }, 'no schema 9'],
  ])('a missing schema for %j never fails for good', async (options, reason) => {
    const advance = holdClock();
    const { encoder } = await startSubjects();
    for (const ms of [0, 60_000]) {
      advance(ms);
      expect(await failure(encoder.value('t', {}, options))).toMatch(RegExp(`^RetryLaterError.*${reason}`));
    }
  });

  test.each([
    [409, 'not compatible'],
    [422, 'valid for its type'],
    [403, 'may register schemas'],
    [200, 'gave no id'],
  ])('a registration that gets a %i says why, and quotes no answer', async (status, advice) => {
    const { encoder, registry, serve } = await startSubjects();
    registry.respond = (response, request) =>
      (request.url?.endsWith('/versions') ? reply(status, { message: 'secret' }) : serve)(response, request);
    const error = await encoder.value('t', {}, { type: 'AVRO', schema: V1.schema, register: true }).catch((e) => e);
    expect(String(error)).toMatch(RegExp(`^RetryLaterError.*${advice}`));
    expect(inspect(error)).not.toContain('secret');
  });

  test('of one URL is passed over, with the credentials', async () => {
    const { registry } = await startSubjects();
    const down = Object.assign(await startRegistry(), { respond: reply(500, '') });
    const { value } = createEncoder({ url: [down.url, registry.url], auth: { token: () => 'abc' } });
    expect(await value('t', {}, { type: 'AVRO', schema: V1.schema, register: true })).toEqual(framed(1, [0]));
    expect(registry.requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer abc', 'Bearer abc']);
  });
});

describe('a mistake', () => {
  test.each([
    [{ version: 0 }, 'version: 0'],
    [{ version: '1' }, 'version'],
    [{ id: 2 ** 31 }, 'id'],
    [{ id: 1, version: 1 }, 'only one'],
    [{ subject: '' }, 'subject'],
    [{ register: true }, 'need schema'],
    [{ schema: '"int"' }, 'needs its type'],
    [{ schema: '"int"', type: 'avro' }, "type: 'avro'"],
    [{ schema: {}, type: 'PROTOBUF' }, '.proto'],
    [{ schema: z.string(), type: 'JSON' }, 'schema must be'],
    [{ schema: Buffer.from('"int"'), type: 'AVRO' }, 'schema must be'],
    [{ schema: '"int"', type: 'AVRO', references: [{ name: 'a' }] }, 'references'],
    [{ autoRegister: true }, 'autoRegister is not an option'],
    [3, 'must be options'],
  ])('in the options, %#, names %s', async (options, reason) => {
    const { encoder, registry } = await startSubjects();
    expect(await failure(encoder.value('t', 1, options as never))).toMatch(RegExp(`^TypeError.*${reason}`));
    expect(registry.requests).toEqual([]);
  });

  test('in the call is named', async () => {
    const { encoder, registry } = await startSubjects();
    expect(await failure(encoder.value({} as never, 't'))).toMatch(/^TypeError.*topic's name first/);
    expect(await failure(encoder.value('t', undefined))).toMatch(/^TypeError.*pass null/);
    expect(await failure(encoder.encode(1, {}))).toMatch(/^TypeError.*needs a subject/);
    expect(() => createEncoder({ url: registry.url, id: 1 } as never)).toThrow(/id is not an option of createEncoder/);
    expect(() => createEncoder({ url: registry.url, validate: z.string() } as never)).toThrow(/^validate/);
  });
});

describe("the decoder's validate", () => {
  test.each([
    ['zod', z.object({ a: z.number().positive().transform(String) })],
    [
      'asynchronous zod',
      z.object({
        a: z
          .number()
          .refine(async (a) => a > 0)
          .transform(String),
      }),
    ],
    ['ArkType', type({ a: type('number > 0').pipe((a) => String(a)) })],
  ])('takes a schema of %s for values, and not for keys or tombstones', async (_, validate) => {
    const { subjects, registry } = await startSubjects();
    subjects.add('t-value', V1);
    const { value, key, decode } = createDecoder({ url: registry.url, validate });
    const [good, bad] = [framed(1, [2]), framed(1, [1])];
    expect([await value(createRecord({ value: good })), await decode(good)]).toEqual([{ a: '1' }, { a: '1' }]);
    expect(await failure(value(createRecord({ value: bad })))).toBe(
      "PermanentError: the record's value does not match the schema at a",
    );
    expect(await key(createRecord({ key: bad }))).toEqual({ a: -1 });
    expect(await value(createRecord({ value: null }))).toBe(null);
  });
});
