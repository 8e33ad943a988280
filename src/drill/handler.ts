import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { recorded } from '../harness/recorder.js';

const { DRILL_HANDLER_MS, DRILL_STALL_FILE = '' } = process.env;

/** Stands in for a call to a dependency, which hangs for as long as the stall file exists. */
export default recorded({
  async handle(_record, { signal }) {
    while (existsSync(DRILL_STALL_FILE)) await sleep(100, undefined, { signal });
    await sleep(Math.random() * Number(DRILL_HANDLER_MS), undefined, { signal });
  },
});
