/** A limit: the addon's drain with Keylane's client settings, and no lanes, threads, handler or commits. */
import { readSettings } from '../../src/config/settings.js';
import type { PartitionRef } from '../../src/core/common/index.js';
import { addon } from '../../src/kafka/addon.js';
import { Consumer } from '../../src/kafka/consumer.js';
import { createRecordColumns } from '../../src/protocol/record-columns.js';
import { consumerOptionsOf } from '../../src/runtime/client-options.js';
import { PollLoop } from '../../src/runtime/poll-loop.js';
import { addRecord, KEY_BYTES, LAST_BYTE } from '../checksum.js';
import { readJob } from '../job.js';
import { Counter } from './counter.js';

const job = readJob();
const settings = readSettings(process.env, (name, value) => addon.checkProperty(name, value));
const consumer = await Consumer.create(consumerOptionsOf(settings));
const counter = new Counter();
const batch = createRecordColumns(4096);
// The bytes stay in the addon, so the checksum covers offsets alone.
const key = Buffer.alloc(KEY_BYTES, LAST_BYTE);
const value = Buffer.alloc(job.valueBytes, LAST_BYTE);

const partitions: PartitionRef[] = job.ranges.map((_, id) => ({ id, topic: job.topic, partition: id }));
const next = job.ranges.map(({ from }) => from);
const readable = new Set<number>();
let unplaced: PartitionRef[] = [];
let revoked = false;

function place(): void {
  const moved = consumer.seek(unplaced.map((ref) => ({ ...ref, offset: next[ref.id], leaderEpoch: -1 })));
  const placed = unplaced.filter((_, i) => moved[i]);
  unplaced = unplaced.filter((_, i) => !moved[i]);
  if (placed.length > 0) consumer.resume(placed);
  for (const { id } of placed) readable.add(id);
}

function dequeue(id: number): void {
  const { count, empty, error } = consumer.dequeue(partitions[id], 2 ** 24, batch);
  if (error) throw new Error(error.message);
  if (empty) readable.delete(id);
  if (count === 0) return;
  counter.start();
  let { checksum } = counter.tally;
  let fresh = 0;
  for (let i = 0; i < count; i++) {
    const offset = batch.offsets[i];
    // A drain may repeat records, which Keylane drops too.
    if (offset < next[id]) continue;
    next[id] = offset + 1;
    checksum = addRecord(checksum, id, offset, key, value);
    fresh++;
  }
  consumer.release(batch.ids.subarray(0, count));
  counter.tally.checksum = checksum;
  counter.finish(fresh);
}

function poll(): number {
  consumer.poll();
  if (revoked) return 5;
  if (unplaced.length > 0) place();
  for (const id of readable) dequeue(id);
  return readable.size > 0 ? 0 : 5;
}

const loop = new PollLoop(poll, (error) => {
  throw error;
});

consumer.listen({
  wake: () => loop.wake(),
  assigned: (assigned) => consumer.assign((unplaced = assigned.map(({ partition }) => partitions[partition]))),
  revoked: () => {
    revoked = true;
    consumer.unassign(partitions);
  },
  readable: (ids) => ids.forEach((id) => readable.add(id)),
  fatal: (diagnosis) => {
    throw new Error(JSON.stringify(diagnosis));
  },
  problem: (diagnosis) => console.error(diagnosis),
  log: (_level, _facility, message) => console.error(message),
});
consumer.join({ topics: [job.topic] });
loop.start();

process.on('SIGTERM', async () => {
  await consumer.leave();
  loop.stop();
  await consumer.close();
  process.exit(0);
});
