import { setTimeout as sleep } from 'node:timers/promises';
import type { Env } from '../config/environment.js';
import { complaintOf } from '../harness/complaints.js';
import type { Member } from './fleet.js';
import type { Plan, ScenarioName } from './plan.js';
import type { Stage } from './stage.js';

const FOREIGN_STRATEGY: Record<Plan['protocol'], Env> = {
  cooperative: { KAFKA_PARTITION_ASSIGNMENT_STRATEGY: 'range' },
  eager: { KAFKA_PARTITION_ASSIGNMENT_STRATEGY: 'cooperative-sticky' },
  consumer: { KAFKA_GROUP_REMOTE_ASSIGNOR: 'keylane-drill-unknown' },
};

function restart(stage: Stage, member: Member): Promise<void> {
  return stage.step(`restarting ${member.name}`, async () => {
    await stage.stopCleanly(member);
    stage.fleet.start(member.instanceId);
  });
}

function hasLogged({ worker }: Member, cause: string): boolean {
  return worker.logs.some((line) => line.cause === cause);
}

/** For faults that are no reason for any partition to change hands. */
async function withoutRebalance(stage: Stage, what: string, act: () => Promise<void>): Promise<void> {
  const before = stage.history.read().length;
  await stage.step(what, act);
  const changes = stage.history.read().slice(before);
  for (const event of changes) {
    if ('partitions' in event && event.partitions.length > 0) {
      stage.problems.push(`the group rebalanced: ${event.member} had partitions ${event.type}`);
      return;
    }
  }
}

/** Each begins with a settled group under traffic. `first` is its first member. */
export const PLAYS: Record<ScenarioName, (stage: Stage, first: Member) => Promise<void>> = {
  'clean-restart': restart,

  kill: (stage, first) =>
    stage.step(`killing ${first.name}; the others take over when its session ends`, () =>
      stage.fleet.stop(first, 'SIGKILL'),
    ),

  async freeze(stage, first) {
    await stage.step(`freezing ${first.name} until its session ends`, async () => {
      first.counted = false;
      first.worker.signal('SIGSTOP');
      // A signal takes a moment to reach every thread, and what they start until then is not stale.
      await sleep(100);
      stage.history.append({ type: 'frozen', member: first.name });
    });
    await stage.step(`thawing ${first.name}`, () => {
      first.counted = true;
      first.worker.signal('SIGCONT');
    });
  },

  'duplicate-id': (stage, first) =>
    stage.step(`starting a second worker with the instance id of ${first.name}`, async () => {
      const pair = [first, stage.fleet.start(first.instanceId)];
      for (const member of pair) member.counted = false;
      // The classic protocol fences the holder, and KIP-848 the newcomer.
      if (stage.plan.protocol !== 'consumer') stage.displaced = first;
      const fenced = await stage.until('one of the two to be fenced', () =>
        pair.find(({ worker }) => worker.status !== undefined),
      );
      for (const member of pair) member.counted = member !== fenced;
      const { name, worker } = fenced;
      if (worker.status !== 1 || !hasLogged(fenced, 'fenced'))
        stage.problems.push(
          `${name} should exit with 1 as fenced, but did with ${worker.status}${complaintOf(worker)}`,
        );
    }),

  async 'rolling-restart'(stage) {
    for (const member of [...stage.fleet.members]) await restart(stage, member);
  },

  'stalled-dependency': (stage) =>
    withoutRebalance(stage, `stalling every handler for ${stage.plan.stallMs / 1000}s`, () => stage.stallDependency()),

  'added-partitions': (stage) =>
    stage.step(`adding ${stage.plan.members} partitions`, () => stage.addPartitions(stage.plan.members)),

  'incompatible-strategy': (stage) =>
    withoutRebalance(stage, 'starting a worker with a strategy that the group does not share', async () => {
      const stranger = stage.fleet.start(undefined, FOREIGN_STRATEGY[stage.plan.protocol]);
      stranger.counted = false;
      const { name, worker } = stranger;
      await stage.until(`${name} to be refused`, () => hasLogged(stranger, 'strategy') || worker.status !== undefined);
      await stage.fleet.stop(stranger);
      if (!hasLogged(stranger, 'strategy'))
        stage.problems.push(`${name} did not name the strategy${complaintOf(worker)}`);
    }),
};
