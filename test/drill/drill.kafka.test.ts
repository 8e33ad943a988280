import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SCENARIOS } from '../../src/drill/plan.js';
import { command } from '../support/command.js';
import { leftovers } from '../support/leftovers.js';
import { LONG, scenario, SESSION_MS, until } from '../support/scenario.js';

const SMALL = ['--members', '2', '--partitions', '4', '--rate', '100', '--stall', '2s'];
const GENEROUS = ['--max-lag-age', '2m', '--max-recovery', '2m', '--max-pause', '2m', '--max-repeats', '10,000'];

function drill(s, args, env = {}) {
  return command(['drill', '--prefix', `drill-${s.topic}`, ...SMALL, ...GENEROUS, ...args], {
    KAFKA_BOOTSTRAP_SERVERS: s.servers,
    KAFKA_SESSION_TIMEOUT_MS: String(SESSION_MS),
    KAFKA_HEARTBEAT_INTERVAL_MS: '300',
    KEYLANE_WORKERS: '1',
    KEYLANE_COMMIT_INTERVAL: '200ms',
    ...env,
  });
}

function leftBy(s, { stderr }) {
  const groups = [...stderr.matchAll(/on topic and group (\S+)/g)].map((match) => match[1]);
  expect(groups).not.toEqual([]);
  return leftovers(s.cluster, `drill-${s.topic}`, groups);
}

test.runIf(LONG)(
  'all eight scenarios pass beside a live worker with the same settings, which notices nothing',
  async () => {
    const s = await scenario({ partitions: 2 });
    const deadLetters = await s.createTopic(`${s.topic}-dead`);
    const theirs = s.worker({ env: { KAFKA_GROUP_INSTANCE_ID: 'theirs' } });
    await s.produce(10);
    await s.caughtUp();
    writeFileSync(join(s.dir, 'servers'), `${s.servers}\n`);
    writeFileSync(join(s.dir, 'group'), s.group);

    const run = await drill(s, ['--json'], {
      KAFKA_BOOTSTRAP_SERVERS: '',
      KAFKA_BOOTSTRAP_SERVERS_FILE: join(s.dir, 'servers'),
      KAFKA_GROUP_ID_FILE: join(s.dir, 'group'),
      KEYLANE_TOPICS: s.topic,
      KEYLANE_HANDLER: 'not-on-this-machine.js',
      KEYLANE_DEAD_LETTER_TOPIC: deadLetters,
      KEYLANE_MAX_ATTEMPTS: '1',
      KEYLANE_HTTP_ADDRESS: await theirs.url(),
      KEYLANE_LOG_LEVEL: 'silent',
    }).ended;

    const { ok, scenarios } = JSON.parse(run.stdout);
    expect(scenarios.map(({ name, ok }) => [name, ok])).toEqual(SCENARIOS.map((name) => [name, true]));
    expect([ok, run.status]).toEqual([true, 0]);
    // A broker cannot notice a death sooner, so the kill was real.
    const kill = scenarios.find(({ name }) => name === 'kill');
    expect(kill.checks.find(({ name }) => name === 'recovery').measured).toBeGreaterThan(SESSION_MS / 2);

    expect(await leftBy(s, run)).toEqual([]);
    expect(theirs.events('ownership')).toHaveLength(1);
    expect(s.events('finish')).toHaveLength(10);
    expect(await s.committed()).toEqual(await s.ends());
    expect(await s.cluster.offsets([{ topic: deadLetters, partition: 0 }])).toEqual([0]);
  },
  600_000,
);

test('with exactly once it judges the events that its handler forwards', async () => {
  const s = await scenario({ create: false });
  const names = LONG ? SCENARIOS : ['clean-restart'];
  const run = await drill(s, ['--scenario', names.join()], { KEYLANE_EXACTLY_ONCE: 'on' }).ended;
  expect(run.status, run.stdout + run.stderr).toBe(0);
  const [, events] = run.stdout.split('Exactly once');
  for (const name of names) expect(events).toMatch(new RegExp(`${name}\\W+0\\W+0\\W+0\\W`));
  expect(await leftBy(s, run)).toEqual([]);
});

test('a limit that cannot be met is a miss, here with static members under the eager protocol', async () => {
  const s = await scenario({ create: false });
  const env = { KAFKA_PARTITION_ASSIGNMENT_STRATEGY: 'range', KAFKA_GROUP_INSTANCE_ID: 'pod-0' };
  const run = await drill(s, ['--scenario', 'Clean Restart', '--max-recovery', '1ms'], env).ended;
  expect(run.status).toBe(1);
  expect(run.stderr).toContain('2 static workers');
  expect(run.stdout.match(/^MISS .*/gm)).toEqual([
    expect.stringMatching(/^MISS clean-restart: recovery: \S+ where 1ms is allowed$/),
  ]);
  expect(await leftBy(s, run)).toEqual([]);
});

test('Ctrl-C while a worker is frozen leaves nothing behind', async () => {
  const s = await scenario({ create: false });
  const run = drill(s, ['--scenario', 'freeze']);
  await until('the freeze', () => run.stderr.includes('freezing'));
  run.child.kill('SIGINT');
  expect(await run.ended).toMatchObject({ status: 130, stdout: '' });
  expect(await leftBy(s, run)).toEqual([]);
});

test("a session timeout that the broker refuses ends the drill with the setting's name", async () => {
  const s = await scenario({ create: false });
  const env = { KAFKA_SESSION_TIMEOUT_MS: '500', KAFKA_HEARTBEAT_INTERVAL_MS: '100' };
  const run = await drill(s, [], env).ended;
  expect(run.status).toBe(1);
  expect(run.stderr).toContain('The broker refuses KAFKA_SESSION_TIMEOUT_MS');
  expect(await leftBy(s, run)).toEqual([]);
});

test("it makes no topic that the user's own pattern would read", async () => {
  const s = await scenario({ create: false });
  const run = await drill(s, [], { KEYLANE_TOPICS: '^drill-.*' }).ended;
  expect(run.status).toBe(2);
  expect(run.stderr).toContain('choose another --prefix');
  expect(await leftovers(s.cluster, `drill-${s.topic}`, [])).toEqual([]);
});
