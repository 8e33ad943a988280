import { expect, test } from 'vitest';
import { brief, changes, covers, verdict, working } from '../../support/ownership.js';
import { noFaults, PROTOCOLS, scenario, SESSION_MS, until } from '../../support/scenario.js';

test.each(PROTOCOLS)(
  'after kill -9 nothing is lost, and only what was not committed repeats (%s)',
  async (protocol) => {
    const s = await scenario({ partitions: 4, protocol });
    const [survivor, victim] = [1, 2].map(() => s.worker({ handle: brief }));
    const traffic = s.traffic(200);
    await working(s, survivor, victim);
    const orphans = s.owned(victim);
    const [{ memberId }] = changes(survivor, 'assigned');

    await victim.stop('SIGKILL');
    const lastCommits = await s.commits();
    const killedAt = s.history.read().length;
    await working(s, survivor);

    const faults = await verdict(s, traffic);
    expect({ ...faults, repeated: [] }).toEqual(noFaults());
    const restarted = s.history
      .read()
      .slice(killedAt)
      .filter(({ type, partition }) => type === 'start' && orphans.includes(partition));
    expect(restarted.filter(({ partition, offset }) => covers(lastCommits[partition], offset))).toEqual([]);
    const kept = s.events('finish').filter(({ partition }) => !orphans.includes(partition));
    expect(new Set(kept.map(({ partition, offset }) => `${partition}@${offset}`)).size).toBe(kept.length);
    // The takeover waited for the victim's session alone: the survivor never had to join anew.
    expect(changes(survivor, 'lost')).toEqual([]);
    expect(changes(survivor, 'assigned').at(-1)).toMatchObject({ memberId });
  },
);

test.each(PROTOCOLS)(
  'a member frozen past its timeout starts and commits nothing, then rejoins (%s)',
  async (protocol) => {
    const s = await scenario({ partitions: 4, protocol });
    const other = s.worker({ handle: brief });
    const sleeper = s.worker({
      env: { KEYLANE_CONCURRENCY: '4' },
      handle: (_record, _, { isOpen, sleep }) => isOpen('fast') || sleep(100),
    });
    await s.settled(other, sleeper);
    await s.produce(2000);
    await until('work, and a backlog', async () => {
      const backlog = (await sleeper.scrape()).sum('keylane_buffered_records');
      return backlog > 500 && s.events('finish', { member: sleeper.name }).length > 0;
    });
    const had = s.owned(sleeper);

    s.freeze(sleeper);
    await until('the takeover', () => s.owned(other).length === 4, 10 * SESSION_MS);
    await s.caughtUp();
    s.open('fast');
    sleeper.signal('SIGCONT');

    const [lost] = await until('the loss', () => changes(sleeper, 'lost').length && changes(sleeper, 'lost'));
    expect(lost).toMatchObject({ trigger: 'session_timeout', kept: [] });
    expect(lost.lost.toSorted()).toEqual(had.map((partition) => `${s.topic}:${partition}`));
    const traffic = s.traffic(200);
    await working(s, other, sleeper);

    // What ran when it froze ends after the thaw. Nothing can prevent that.
    const faults = await verdict(s, traffic);
    expect({ ...faults, repeated: [], overlappingAcrossMembers: [] }).toEqual(noFaults());
    expect(s.events('lost', { member: sleeper.name })).toHaveLength(1);
    const metrics = await sleeper.scrape();
    expect(metrics.sum('keylane_group_events_total', { event: 'timeout' })).toBe(1);
    expect(metrics.sum('keylane_group_events_total', { event: 'join' })).toBe(2);
    expect(metrics.sum('keylane_partition_changes_total', { change: 'lost' })).toBe(2);
  },
);
