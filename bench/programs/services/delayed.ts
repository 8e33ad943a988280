/** Notes when each record starts, and how long after its timestamp. */
import type { Handler } from '../../../src/handler/types.js';
import { monotonicMs } from '../../../src/protocol/clock.js';
import { Counter } from '../counter.js';

const counter = new Counter();

export default {
  handle({ timestamp }) {
    counter.tally.latenciesMs.push(Date.now() - timestamp);
    counter.tally.startsMs.push(monotonicMs());
    counter.start();
    counter.finish(1);
  },
  teardown: () => counter.flush(),
} satisfies Handler;
