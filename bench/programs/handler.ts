/** The one handler that every contender runs. */
import { monotonicMs } from '../../src/protocol/clock.js';
import { addHeader, addRecord, placeHash } from '../checksum.js';
import { compute } from '../compute.js';
import type { Job } from '../job.js';
import { Counter } from './counter.js';

export type Handle = (
  partition: number,
  offset: number,
  key: Buffer,
  value: Buffer,
  header?: Buffer,
) => Promise<void> | void;

/** Results go here, so that the compiler cannot drop the work. */
export const sink: { result: unknown } = { result: undefined };

export function createHandle({ work, stepsPerMicro }: Job): Handle {
  const counter = new Counter();
  const { tally } = counter;
  const finish = (partition: number, offset: number, key: Buffer, value: Buffer): void => {
    tally.checksum = addRecord(tally.checksum, partition, offset, key, value);
    counter.finish(1);
  };
  const after =
    (step: (value: Buffer) => unknown): Handle =>
    (partition, offset, key, value) => {
      counter.start();
      sink.result = step(value);
      finish(partition, offset, key, value);
    };

  switch (work.kind) {
    case 'read':
      return (partition, offset, key, value) => {
        counter.start();
        finish(partition, offset, key, value);
      };
    case 'async':
      // It waits for nothing, so the row shows what a promise for each record costs.
      return async (partition, offset, key, value, header) => {
        counter.start();
        tally.checksum = addHeader(tally.checksum, header);
        finish(partition, offset, key, value);
      };
    case 'json':
      return after((value) => JSON.parse(value.toString()));
    case 'cpu': {
      const steps = Math.round(work.micros * stepsPerMicro);
      return after(() => compute(steps));
    }
    case 'latency':
      return after((value) => {
        const sentAtMs = value.readDoubleLE(0);
        if (sentAtMs > 0) tally.latenciesMs.push(monotonicMs() - sentAtMs);
      });
    case 'wait':
      return async (partition, offset, key, value) => {
        counter.start();
        const { slow } = work;
        const { waitMs } = slow && (placeHash(partition, offset) >>> 8) % slow.oneIn === 0 ? slow : work;
        await new Promise((resolve) => setTimeout(resolve, waitMs));
        finish(partition, offset, key, value);
      };
    case 'stall':
      return () => {
        counter.start();
        return new Promise(() => undefined);
      };
  }
}
