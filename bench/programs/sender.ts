import { monotonicMs } from '../../src/protocol/clock.js';
import { readJob, type SendJob } from '../job.js';
import { Counter } from './counter.js';

const KEYS = Array.from({ length: 10_000 }, (_, key) => Buffer.from(`key-${key}`));
const VALUES = Array.from({ length: 1024 }, (_, i) => Buffer.from(JSON.stringify({ id: i * 7919 }).padEnd(100)));

export interface Sending {
  /** Resolves when Kafka has acknowledged the record. */
  send(key: Buffer, value: Buffer): Promise<unknown>;
  close(): Promise<unknown>;
}

/** The tally counts the measured sends, and its checksum all of them. */
export async function runSender(connect: (job: SendJob) => Sending | Promise<Sending>): Promise<void> {
  const job = readJob<SendJob>();
  const producer = await connect(job);
  const counter = new Counter();
  let sent = 0;
  const sendFor = async (forMs: number): Promise<void> => {
    let over = false;
    // A timer could starve behind a client's own callbacks.
    const untilMs = monotonicMs() + forMs;
    const loop = async (): Promise<void> => {
      while (!over) {
        const i = sent++;
        if (i % 64 === 0) over = monotonicMs() > untilMs;
        await producer.send(KEYS[i % KEYS.length], VALUES[i % VALUES.length]);
      }
    };
    await Promise.all(Array.from({ length: job.inFlight }, loop));
  };
  await sendFor(job.warmUpMs);
  const before = sent;
  counter.start();
  await sendFor(job.measuredMs);
  counter.tally.checksum = sent;
  counter.finish(sent - before);
  counter.flush();
  await producer.close();
}
