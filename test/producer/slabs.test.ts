import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { recordsOf, SLAB_RECORDS, SlabWriter } from '../../src/protocol/outgoing-slab.js';
import { Sender } from '../../workers/sender.js';

const part = fc.oneof(
  fc.constant(null),
  fc.string({ unit: 'binary' }),
  fc.uint8Array(),
  fc.constant('é'.repeat(300_000)),
);
const anyRecord = fc.record({ topic: fc.constantFrom('a', 'b'), key: part, value: part, headerBlock: fc.uint8Array() });
const plain = ({ topic, key, value, headerBlock }) => [
  topic,
  ...[key, value, headerBlock].map((each) => (each === null ? null : Buffer.from(each).toString('latin1'))),
];

test('a slab gives back what was put in, and null is not empty', () => {
  const writer = new SlabWriter();
  fc.assert(
    fc.property(fc.array(anyRecord, { maxLength: 5 }), (records) => {
      for (const record of records) writer.add(record);
      expect(recordsOf(writer.take()).map(plain)).toEqual(records.map(plain));
    }),
    { seed: 1, numRuns: 50 },
  );
});

test("past a thread's bound records wait in order, and those that are withdrawn never leave", async () => {
  const posted = [];
  const sender = new Sender((message) => posted.push(message));
  const settled = [];
  const receipts = Array.from({ length: 8000 }, (_, i) => {
    const receipt = { settle: () => settled.push(i) };
    sender.send({ topic: 't', key: null, value: String(i), headerBlock: new Uint8Array() }, receipt);
    return receipt;
  });
  const stays = (i) => i < 4096 || (i >= 6000 && i % 2 === 0);
  receipts.forEach((receipt, i) => stays(i) || sender.withdraw(receipt));
  await turn();
  expect(posted.reduce((sum, { slab }) => sum + slab.count, 0)).toBe(4096);

  const sent = [];
  for (const { id, slab } of posted) {
    sent.push(...recordsOf(slab).flatMap(({ topic, value }) => (topic ? Number(Buffer.from(value)) : [])));
    sender.acknowledge(
      Float64Array.from({ length: slab.count }, (_, i) => id * SLAB_RECORDS + i),
      [],
    );
  }
  const expected = [...receipts.keys()].filter(stays);
  expect([sent, settled]).toEqual([expected, expected]);
});
