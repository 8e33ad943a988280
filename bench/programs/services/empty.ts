import type { Handler } from '../../../src/handler/types.js';
import { Counter } from '../counter.js';

const counter = new Counter();

export default {
  handle() {
    counter.start();
    counter.finish(1);
  },
  teardown: () => counter.flush(),
} satisfies Handler;
