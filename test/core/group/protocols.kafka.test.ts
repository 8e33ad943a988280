import { expect, test } from 'vitest';
import { brief, logged, progress, PROTOCOL_ENV, verdict, working } from '../../support/ownership.js';
import { noFaults, scenario, spellPattern } from '../../support/scenario.js';

const ENV = {
  ...PROTOCOL_ENV,
  'roundrobin,range': { ...PROTOCOL_ENV.eager, KAFKA_PARTITION_ASSIGNMENT_STRATEGY: 'roundrobin,range' },
};

async function liveGroup(protocol) {
  const s = await scenario({ partitions: 4 });
  const start = (name) => s.worker({ handle: brief, env: ENV[name] });
  // One after the other, because only a cooperative group that has rebalanced has user data in its assignments.
  const members = [start(protocol)];
  await s.settled(...members);
  members.push(start(protocol));
  const traffic = s.traffic(200);
  await working(s, ...members);
  return { s, start, members, traffic };
}

test.each([
  ['consumer', 'cooperative'],
  ['eager', 'consumer'],
  ['consumer', 'eager'],
  ['eager', 'roundrobin,range'],
])('a live group rolls from %s to %s, one member at a time', async (from, to) => {
  const { s, start, members, traffic } = await liveGroup(from);
  for (const [i, old] of [...members].entries()) {
    expect(await old.stop()).toBe(0);
    members[i] = start(to);
    await working(s, ...members);
  }
  expect(await verdict(s, traffic)).toEqual(noFaults());
  expect(s.events('lost')).toEqual([]);
});

test.each([
  ['eager', 'cooperative', 'kafka-problem'],
  ['cooperative', 'eager', 'kafka-problem'],
  ['cooperative', 'consumer', 'not-joined'],
])(
  'from %s to %s, new members say why they wait, and take over when the last old one has left',
  async (from, to, why) => {
    const { s, start, members, traffic } = await liveGroup(from);
    const waiting = [start(to), start(to)];
    for (const worker of waiting)
      expect((await logged(worker, why)).msg).toMatch(
        new RegExp(`${spellPattern('kafka.partition.assignment.strategy')}|${spellPattern('kafka.group.protocol')}`),
      );
    await progress(s);
    expect(waiting.flatMap((worker) => worker.events('ownership'))).toEqual([]);

    expect(await Promise.all(members.map((old) => old.stop()))).toEqual([0, 0]);
    await working(s, ...waiting);
    expect(await verdict(s, traffic)).toEqual(noFaults());
  },
);
