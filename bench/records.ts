/** The records with which topics are seeded. They are the same in every run. */
import type { OutgoingRecord } from '../src/protocol/messages.js';
import { encodeHeaders } from '../src/protocol/headers.js';
import { KEY_BYTES, LAST_BYTE, placeHash, type Content } from './checksum.js';
import { orderOf } from './order.js';
import type { TopicShape } from './rows.js';
import { typicalContents } from './typical.js';

/** Far more than fit in lz4's window, so that it gains no more than on real records. */
const DISTINCT_VALUES = 2048;
/** So many go to one partition in a row, which fills the producer's batches however many partitions there are. */
const RUN_RECORDS = 1000;
const NO_HEADERS = encodeHeaders(undefined);

export function recordOf(topic: string, partition: number, keyIndex: number, value: Buffer): OutgoingRecord {
  const key = Buffer.allocUnsafe(KEY_BYTES);
  for (let i = KEY_BYTES - 2, rest = keyIndex; i >= 0; i--, rest = Math.floor(rest / 10)) key[i] = 48 + (rest % 10);
  key[KEY_BYTES - 1] = LAST_BYTE;
  return { topic, partition, key, value, headerBlock: NO_HEADERS };
}

export function* recordsOf(topic: string, shape: TopicShape, perPartition: number): Generator<OutgoingRecord> {
  const { partitions, hotOneIn } = shape;
  const typical = shape.typical && typicalContents(shape);
  const values = Array.from({ length: DISTINCT_VALUES }, (_, index) => orderOf(index, shape.valueBytes));
  const keysEach = Math.ceil(shape.keys / partitions);
  // Each key comes once before any comes again, so that they all occur. After that they come at random.
  const keyAt = (partition: number, i: number): number =>
    partition + partitions * (i < keysEach ? i : (placeHash(partition, i) >>> 4) % keysEach);

  if (hotOneIn) {
    const hotKey = partitions * keysEach;
    for (let i = 0, others = 0; i < perPartition * partitions; i++) {
      const value = values[i % DISTINCT_VALUES];
      const partition = others % partitions;
      if (i % hotOneIn === 0) yield recordOf(topic, 0, hotKey, value);
      else yield recordOf(topic, partition, keyAt(partition, Math.floor(others++ / partitions)), value);
    }
    return;
  }
  for (let from = 0; from < perPartition; from += RUN_RECORDS) {
    for (let partition = 0; partition < partitions; partition++) {
      for (let i = from; i < Math.min(perPartition, from + RUN_RECORDS); i++) {
        if (typical) yield { topic, partition, ...typical(partition, i) };
        else yield recordOf(topic, partition, keyAt(partition, i), values[(i + 171 * partition) % DISTINCT_VALUES]);
      }
    }
  }
}

/** What a handler reads at each place of such a topic, as far as the checksum goes. */
export function contentsOf(shape: TopicShape): (partition: number, offset: number) => Content {
  if (shape.typical) return typicalContents(shape);
  const content = { key: Buffer.alloc(KEY_BYTES, LAST_BYTE), value: Buffer.alloc(shape.valueBytes, LAST_BYTE) };
  return () => content;
}
