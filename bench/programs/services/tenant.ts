/** Calls a tenant's endpoint. Those of keys that start with "s" are down for as long as the job's file exists. */
import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Handler } from '../../../src/handler/types.js';
import { monotonicMs } from '../../../src/protocol/clock.js';
import { readJob, type TenantJob } from '../../job.js';
import { Counter } from '../counter.js';

const STUCK = 's'.charCodeAt(0);
const FATAL = 'f'.charCodeAt(0);
const { waitMs, downFile = '', hangMs = 0, listsCalls } = readJob<TenantJob>();
const counter = new Counter();
let down = true;
const isDown = (): boolean => (down &&= existsSync(downFile));

export default {
  async handle({ key, value }) {
    counter.start();
    if (value?.[0] === FATAL) process.kill(process.pid, 'SIGKILL');
    const startMs = monotonicMs();
    if (key?.[0] === STUCK && isDown()) {
      while (monotonicMs() < startMs + hangMs && isDown()) await sleep(100);
      throw new Error('it is down');
    }
    await sleep(waitMs);
    if (listsCalls) (counter.tally.calls ??= []).push({ id: Number(String(value)), startMs, endMs: monotonicMs() });
    counter.finish(1);
  },
  teardown: () => counter.flush(),
} satisfies Handler;
