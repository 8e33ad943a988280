import { expect, test } from 'vitest';
import { moduleWorker } from '../../support/module-worker.js';
import { scenario, until } from '../../support/scenario.js';
import { statusOf } from '../../support/status.js';

/** `args.rate` is the routes' shared limit, and a call computes for `args.computeMs`. */
function routes({ args, note, defineLimit }) {
  const handler = ({ topic }) => {
    for (const untilMs = performance.now() + (args.computeMs ?? 0); performance.now() < untilMs;);
    note({ urgent: topic !== args.topic, atMs: Date.now() });
  };
  const rateLimit = args.rate && defineLimit(args.rate);
  return [
    { name: 'bulk', topics: args.topic, handler, rateLimit },
    { name: 'urgent', topics: `${args.topic}.urgent`, handler, rateLimit, priority: 1 },
  ];
}

async function bulkBacklog(partitions, args) {
  const s = await scenario({ partitions, protocol: 'cooperative' });
  const topic = await s.createTopic(`${s.topic}.urgent`);
  await s.produce(60_000, { keys: 5000 });
  const start = () => moduleWorker(s, routes, { args, env: { KEYLANE_TOPICS: undefined } });
  const urge = (records) => s.produce(records, { keys: 5000, make: () => ({ topic }) });
  /** The urgent route's share of the next so many calls. */
  const urgentShare = async (calls) => {
    const from = s.notes().length;
    await until(`${calls} calls`, () => s.notes().length >= from + calls);
    const next = s.notes().slice(from, from + calls);
    return next.filter(({ urgent }) => urgent).length / calls;
  };
  return { s, start, urge, urgentShare };
}

const routeOf = async (worker, name) => (await statusOf(worker)).routes.find((route) => route.name === name);

test("one urgent partition gets most of a group's limit, also after its owner is killed, and bulk goes on", async () => {
  const { s, start, urge, urgentShare } = await bulkBacklog(5, { rate: '100/s' });
  const fromMs = Date.now();
  let workers = [start(), start(), start()];
  await urge(30_000);
  for (const members of [3, 2]) {
    const borrower = await until('one member to have borrowed the limit', async () => {
      const all = await Promise.all(workers.map(statusOf));
      const settled = all.every(({ partitions }) => partitions.length === 6 / members);
      return settled && workers[all.findIndex(({ routes }) => routes[1].rateLimit > 90)];
    });
    await until('urgent records to have most calls, and not all', async () => {
      const share = await urgentShare(200);
      return share > 0.88 && share < 0.98;
    });
    workers = workers.filter((worker) => worker !== borrower);
    await until('the bulk route to say why it waits', async () => {
      const { reason, sentence } = await routeOf(workers[0], 'bulk');
      return reason === 'rate_limit' && sentence.includes('it comes after urgent');
    });
    await borrower.stop('SIGKILL');
  }
  expect(s.notes().length).toBeLessThanOrEqual((100 * (Date.now() - fromMs)) / 1000);
});

test('with no limit, urgent records go first in a busy thread, and bulk ones do not stop', async () => {
  const { start, urge, urgentShare } = await bulkBacklog(1, { computeMs: 2 });
  start();
  expect(await urgentShare(100)).toBe(0);
  await urge(30_000);
  await until('urgent records to have most calls, and not all', async () => {
    const share = await urgentShare(1000);
    return share > 0.85 && share < 1;
  });
});
