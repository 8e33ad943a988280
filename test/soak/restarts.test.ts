// Restarts members under traffic, and prints what it cost. SOAK_RESTARTS and SOAK_KILLS lower the counts.
import { describe, expect, test } from 'vitest';
import { checkHistory, wholeLogs } from '../../src/harness/checker.js';
import { historyNowMs } from '../../src/harness/history.js';
import { brief } from '../support/ownership.js';
import { noFaults, scenario, until } from '../support/scenario.js';
import { SoakWatch } from '../support/soak-watch.js';

const RESTARTS = Number(process.env.SOAK_RESTARTS ?? 100);
const KILLS = Number(process.env.SOAK_KILLS ?? 50);
const MEMBERS = 3;
const PARTITIONS = 12;
const PER_SECOND = 2000;
const HEARTBEAT_MS = 250;
const KILL_SESSION_MS = 3000;

/** Stops the members in turn and replaces each, letting the group settle after both steps. */
async function soak(strategy, signal, rounds, env = {}) {
  const s = await scenario({ partitions: PARTITIONS });
  const watch = new SoakWatch(s.history, PARTITIONS);
  const start = () =>
    s.worker({
      handle: brief,
      env: {
        KAFKA_PARTITION_ASSIGNMENT_STRATEGY: strategy,
        KAFKA_HEARTBEAT_INTERVAL_MS: String(HEARTBEAT_MS),
        KEYLANE_COMMIT_INTERVAL: '1s',
        ...env,
      },
    });
  const settled = (workers) => until('the group to settle', () => watch.settledAtMs(workers.map(({ name }) => name)));
  const members = Array.from({ length: MEMBERS }, start);
  const traffic = s.traffic(PER_SECOND, { keys: 10_000 });
  await settled(members);
  await until('the backlog of the start to go', () => watch.finished >= traffic.sent - PER_SECOND / 10);

  watch.measureFromNow();
  const takeoversMs = [];
  for (let round = 0; round < rounds; round++) {
    const old = members.shift();
    const stoppedAtMs = historyNowMs();
    const [status, takenAtMs] = await Promise.all([old.stop(signal), settled(members)]);
    expect(status).toBe(signal === 'SIGTERM' ? 0 : signal);
    takeoversMs.push(takenAtMs - stoppedAtMs);
    members.push(start());
    await settled(members);
  }
  const pausesMs = watch.longestPausesMs();
  await traffic.stop();
  await s.caughtUp();

  const faults = checkHistory(s.history.read(), wholeLogs(s.partitions, await s.ends()));
  takeoversMs.sort((a, b) => a - b);
  const figures = {
    records: traffic.sent,
    lost: faults.lost.length,
    repeated: faults.repeated.length,
    reordered: faults.reordered.length,
    longestPauseStayedMs: Math.round(pausesMs.stayed),
    longestPauseMovedMs: Math.round(pausesMs.moved),
    medianTakeoverMs: Math.round(takeoversMs[rounds >> 1]),
    longestTakeoverMs: Math.round(takeoversMs[rounds - 1]),
  };
  console.log(`${strategy}, ${rounds} times ${signal}:`, figures);
  const first = Object.entries(faults).map(([kind, found]) => [kind, found.slice(0, 10)]);
  return { ...figures, faults: Object.fromEntries(first) };
}

describe.each([
  ['cooperative-sticky', 'cooperative-sticky'],
  ['eager', 'range'],
])('%s', (name, strategy) => {
  test('clean restarts lose, repeat and reorder nothing', async () => {
    const { faults, longestPauseStayedMs } = await soak(strategy, 'SIGTERM', RESTARTS);
    expect(faults).toEqual(noFaults());
    // An eager rebalance stops every partition, so its figure is only reported.
    if (name !== 'eager') expect(longestPauseStayedMs).toBeLessThanOrEqual(1000);
  });

  test('kills lose nothing, and are taken over within the session timeout plus 3 s', async () => {
    const env = { KAFKA_SESSION_TIMEOUT_MS: String(KILL_SESSION_MS) };
    const { faults, longestTakeoverMs } = await soak(strategy, 'SIGKILL', KILLS, env);
    expect({ ...faults, repeated: [] }).toEqual(noFaults());
    expect(longestTakeoverMs).toBeLessThanOrEqual(KILL_SESSION_MS + 3000);
  });
});
