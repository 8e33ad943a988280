/** Two routes under one limit. Every start is noted, and the urgent ones are listed as calls too. */
import type * as Keylane from '../../../src/handler/index.js';
import { monotonicMs } from '../../../src/protocol/clock.js';
import { readJob, type PriorityJob } from '../../job.js';
import { Counter } from '../counter.js';
import { load } from './helpers.js';

const { defineLimit, defineRoutes } = await load<typeof Keylane>('handler');
const { urgentTopic, bulkTopic, rate } = readJob<PriorityJob>();
const counter = new Counter();
const rateLimit = defineLimit(rate);

const handler: Keylane.Handler = {
  handle({ topic, offset }) {
    const startMs = monotonicMs();
    counter.tally.startsMs.push(startMs);
    if (topic === urgentTopic) (counter.tally.calls ??= []).push({ id: offset, startMs, endMs: startMs });
    counter.start();
    counter.finish(1);
  },
  teardown: () => counter.flush(),
};

export default defineRoutes([
  { topics: urgentTopic, handler, rateLimit, priority: 1 },
  { topics: bulkTopic, handler, rateLimit },
]);
