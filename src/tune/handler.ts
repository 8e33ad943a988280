import { setTimeout as sleep } from 'node:timers/promises';
import type { KafkaRecord } from '../handler/types.js';
import { burn } from './burn.js';

const waitMs = Number(process.env.TUNE_WAIT_MS);
const rounds = Number(process.env.TUNE_ROUNDS);

/** The synthetic workload: it reads the record, computes, and waits. */
export default function handle({ key, value }: KafkaRecord): unknown {
  const result = burn(rounds) + (key?.length ?? 0) + (value?.length ?? 0);
  return waitMs > 0 ? sleep(waitMs, result) : result;
}
