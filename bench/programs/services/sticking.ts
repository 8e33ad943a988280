/** Fails the records of stuck keys for as long as the file BENCH_DOWN exists. */
import { existsSync } from 'node:fs';
import type { Handler } from '../../../src/handler/types.js';
import { Counter } from '../counter.js';

const STUCK = 's'.charCodeAt(0);
const counter = new Counter();
let down = true;

export default {
  handle({ key }) {
    counter.start();
    if (key?.[0] === STUCK && (down &&= existsSync(process.env.BENCH_DOWN ?? ''))) throw new Error('it is down');
    counter.finish(1);
  },
  teardown: () => counter.flush(),
} satisfies Handler;
