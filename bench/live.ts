import { setTimeout as sleep } from 'node:timers/promises';
import { monotonicMs } from '../src/protocol/clock.js';
import { LAST_BYTE } from './checksum.js';
import { recordOf } from './records.js';
import type { TopicShape } from './rows.js';
import type { Topics } from './topics.js';

interface Traffic {
  perSecond: number;
  records: number;
  /** Each value then starts with the time at which it was handed to the producer. */
  timed: boolean;
}

/** Sends at a set rate, whatever the consumer does. Resolves when all are acknowledged. */
export async function sendPaced(topics: Topics, shape: TopicShape, traffic: Traffic): Promise<void> {
  const topic = topics.nameOf(shape);
  const intervalMs = 1000 / traffic.perSecond;
  const startMs = monotonicMs();
  const outcomes: Promise<Error | undefined>[] = [];
  for (let i = 0; i < traffic.records; i++) {
    // Even steps could keep in time with a consumer's fetches, and always miss their worst moment.
    const waitMs = startMs + (i + Math.random()) * intervalMs - monotonicMs();
    if (waitMs > 0) await sleep(waitMs);
    const value = Buffer.alloc(shape.valueBytes, LAST_BYTE);
    value.writeDoubleLE(traffic.timed ? monotonicMs() : 0);
    const keyIndex = i % shape.keys;
    const record = recordOf(topic, keyIndex % shape.partitions, keyIndex, value);
    outcomes.push(new Promise((resolve) => topics.cluster.send(record, resolve)));
  }
  const failure = (await Promise.all(outcomes)).find(Boolean);
  if (failure) throw failure;
}
