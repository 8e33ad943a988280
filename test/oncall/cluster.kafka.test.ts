import { expect, test } from 'vitest';
import { rolesOf, useBrokers } from '../support/cluster.js';
import { jsonOf } from '../support/oncall.js';
import { scenario } from '../support/scenario.js';
import { explained } from '../support/status.js';

const cluster = useBrokers();

test('a pause outlives its coordinator, and a resume reaches the member through the next', async () => {
  const { brokers } = cluster;
  const s = await scenario({ brokers });
  const worker = s.worker();
  await s.settled(worker);
  await jsonOf(s, `pause ${s.topic}`);
  await s.produce(5);
  await explained(worker, 'paused', ({ lag }) => lag === 5);
  await brokers.kill((await rolesOf(brokers)).coordinator);
  expect((await jsonOf(s, `resume ${s.topic} --timeout 2m`)).partitions).toMatchObject([{ outcome: 'done' }]);
  await s.caughtUp();
});
