import { inspect } from 'node:util';
import { type } from 'arktype';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { PermanentError, RetryLaterError } from '../../src/handler/errors.js';
import type { StandardSchema } from '../../src/handler/standard-schema.js';
import { createRecord } from '../../src/handler/testing-record.js';

const recordOf = (value: unknown) => createRecord({ value: JSON.stringify(value) });

async function thrownBy(call: () => unknown): Promise<Error> {
  try {
    await call();
  } catch (error) {
    return error as Error;
  }
  return expect.unreachable('nothing was thrown');
}

describe.each<[string, StandardSchema]>([
  [
    'zod',
    z.object({
      id: z.string().transform(Number),
      items: z.array(z.object({ price: z.number() })),
      seen: z.record(z.string(), z.boolean()),
    }),
  ],
  [
    'valibot',
    v.object({
      id: v.pipe(v.string(), v.transform(Number)),
      items: v.array(v.object({ price: v.number() })),
      seen: v.record(v.string(), v.boolean()),
    }),
  ],
  [
    'ArkType',
    type({ id: 'string.numeric.parse', items: type({ price: 'number' }).array(), seen: 'Record<string, boolean>' }),
  ],
])('a schema of %s', (_, schema) => {
  test('gives its output', () => {
    const order = { id: '7', items: [{ price: 1 }], seen: {} };
    expect(recordOf(order).json(schema)).toEqual({ ...order, id: 7 });
  });

  test('names the paths of a mismatch, and quotes no value or id', async () => {
    const seen = { 'secret@example.com': 1, 'user-4242424242': 1 };
    const error = await thrownBy(() => recordOf({ items: [{ price: 1 }, { price: 'secret' }], seen }).json(schema));
    expect(error).toBeInstanceOf(PermanentError);
    expect(error.message).toBe("the record's value does not match the schema at id, items[1].price, seen[*]");
    expect(inspect(error, { depth: null })).not.toMatch(/secret|4242/);
    expect(() => recordOf('secret').json(schema)).toThrow(/at the top level$/);
  });

  test('lists ten paths at most', () => {
    const order = { id: '7', items: Array(25).fill({}), seen: {} };
    expect(() => recordOf(order).json(schema)).toThrow(/items\[\d+\]\.price and 15 more$/);
  });

  test('does not see a tombstone, or what is not JSON', () => {
    expect(() => createRecord({ value: null }).json(schema)).toThrow(/tombstone/);
    expect(() => createRecord({ value: '{' }).json(schema)).toThrow(/not valid JSON/);
  });
});

describe.each<[string, StandardSchema<{ id: number }>]>([
  ['zod', z.object({ id: z.number().refine(async (id) => id > 0) })],
  [
    'valibot',
    v.objectAsync({
      id: v.pipeAsync(
        v.number(),
        v.checkAsync(async (id) => id > 0),
      ),
    }),
  ],
])('an asynchronous schema of %s', (_, schema) => {
  test('is awaited', async () => {
    expect(await recordOf({ id: 1 }).json(schema)).toEqual({ id: 1 });
    expect(String(await thrownBy(() => recordOf({ id: 0 }).json(schema)))).toMatch(/^PermanentError.* at id$/);
  });

  test('cannot be taken for the value if it is not awaited', () => {
    const uses = [(order) => order.id, (order) => ({ ...order }), (order) => 'id' in order, JSON.stringify];
    for (const use of uses) expect(() => use(recordOf({ id: 0 }).json(schema))).toThrow(/write await record\.json/);
  });
});

test("a schema's own error keeps its meaning", async () => {
  const outage = new RetryLaterError('the database is down');
  const schema = v.pipeAsync(
    v.number(),
    v.checkAsync(() => Promise.reject(outage)),
  );
  expect(await thrownBy(() => recordOf(1).json(schema))).toBe(outage);
});

test('an output that is null, false or undefined is no mismatch', () => {
  expect(recordOf(null).json(z.null())).toBe(null);
  expect(recordOf(false).json(type('boolean'))).toBe(false);
  expect(recordOf(1).json(z.number().transform(() => undefined))).toBe(undefined);
});

test.each([undefined, null, {}, { type: 'object' }, Number])('%o in place of a schema is refused', (schema) => {
  expect(() => recordOf(1).json(schema as never)).toThrow(/^json\(\) takes a Standard Schema/);
});
