// The encoder against what other implementations have read and written.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { createDecoder, createEncoder } from '../../src/schema-registry/index.js';
import { framed, startRegistry } from './mock-registry.js';
import { CASES, subjectsForReaders } from './reader-cases.js';

const fixture = (name: string) =>
  JSON.parse(readFileSync(new URL(`../fixtures/schema-registry/${name}.json`, import.meta.url), 'utf8'));

test.each(Object.entries(CASES))("%s has the bytes that Confluent's deserializers read", async (name, each) => {
  const { topic, part = 'value', message, value, read, readInJs = read } = each;
  const registry = await startRegistry();
  const subjects = subjectsForReaders();
  registry.respond = (response, request) => void subjects.respond(response, request);
  const bytes = await createEncoder({ url: registry.url })[part](topic, value, { message });
  expect(fixture('readers').records[name]).toEqual({ bytes: bytes?.toString('hex'), python: read, js: readInJs });
});

async function writeAgain(answers: Record<string, unknown>, bytes: Buffer, message?: string) {
  const { url } = await startRegistry(answers);
  const { decode } = createDecoder({ url });
  const value = await decode(bytes);
  const again = await createEncoder({ url }).encode(value, { id: bytes.readInt32BE(1), message });
  expect(await decode(again)).toStrictEqual(value);
  return again;
}

const MESSAGES = { 'protobuf second': 'Refund', 'protobuf nested': 'Refund.Line.Tax' };

test.each(['confluent', 'apicurio'])(
  "what Confluent's serializers wrote is written again, with the answers of %s",
  async (from) => {
    const { answers, records } = fixture(from);
    const names = Object.keys(records).filter((name) => !name.endsWith('header'));
    expect(names).toContain('protobuf nested');
    for (const name of names) {
      const bytes = Buffer.from(records[name].value ?? records[name].key, 'hex');
      const again = await writeAgain(answers, bytes, MESSAGES[name]);
      // Python spells JSON with spaces and escapes.
      if (name !== 'json') expect(again, name).toEqual(bytes);
    }
  },
);

test.each(Object.entries<{ schema: object; payload: string }>(fixture('java')))(
  "Java's %s is written again",
  async (_, { schema, payload }) => {
    const bytes = framed(1, Buffer.from(payload, 'hex'));
    expect(await writeAgain({ '/schemas/ids/1': { schema: JSON.stringify(schema) } }, bytes)).toEqual(bytes);
  },
);

test.each(['known', 'namesake', 'edition', 'group'])(
  "Python's %s is written again, from text and from a descriptor",
  async (name) => {
    const { text, descriptor, payload } = fixture('protobuf')[name];
    const bytes = framed(1, Buffer.from(payload, 'hex'));
    for (const schema of [text, descriptor]) {
      expect(await writeAgain({ '/schemas/ids/1': { schemaType: 'PROTOBUF', schema } }, bytes)).toEqual(bytes);
    }
  },
);
