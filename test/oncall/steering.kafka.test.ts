import { expect, onTestFinished, test } from 'vitest';
import { ControlEntries, encodeEntry } from '../../src/core/steer/index.js';
import { Admin } from '../../src/kafka/admin.js';
import { CommitStore } from '../../src/kafka/control.js';
import { hasGaps } from '../support/gap-maps.js';
import { command } from '../support/command.js';
import { commandsLogged, envOf, groupOfThree, jsonOf, keylane } from '../support/oncall.js';
import { ascending, logged, range } from '../support/ownership.js';
import { produceMixed, SMALL, sticking, untilParked } from '../support/parking.js';
import { deadLetters } from '../support/read-topic.js';
import { EMBEDDED, noFaults, USUAL_PROTOCOLS, scenario, until } from '../support/scenario.js';
import { explained, statusOf } from '../support/status.js';

const inTurn = (partitions) => ({ make: (i) => ({ partition: i % partitions }) });
const finishes = (s, fields) => ascending(s.events('finish', fields).map(({ offset }) => offset));
const failsAtFive = ({ partition, offset }) => {
  if (partition === 0 && offset === 5) throw new RangeError('bad');
};
const FOR_EVER = { KEYLANE_MAX_ATTEMPTS: '100000' };

function storeOf(s) {
  const admin = new Admin({ 'bootstrap.servers': s.servers });
  onTestFinished(() => admin.close());
  return new CommitStore(admin, `${s.group}.control`);
}

/** Waits until every member has seen a backlog of this size in its partitions. */
const lagOf = (workers, lag) =>
  until(
    `a lag of ${lag}`,
    async () => (await Promise.all(workers.map(statusOf))).reduce((sum, each) => sum + each.lag, 0) === lag,
  );

test.each(USUAL_PROTOCOLS)(
  'a pause holds through a rebalance, a restart and a new partition (%s)',
  async (protocol) => {
    const s = await scenario({ partitions: 6, protocol });
    const [first, ...others] = await groupOfThree(s);
    await s.produce(60, inTurn(6));
    await s.caughtUp();
    const pausing = jsonOf(s, `pause ${s.topic}`);
    expect(await first.stop()).toBe(0);
    expect((await pausing).partitions.map(({ outcome }) => outcome)).toEqual(Array(6).fill('done'));

    await s.addPartitions(7);
    await s.produce(70, inTurn(7));
    const workers = [...others, s.worker()];
    await s.settled(...workers);
    await lagOf(workers, 70);
    expect((await explained(workers[2], 'paused')).sentence).toContain(`\`keylane resume ${s.topic}\``);
    // Each member rejoins when its own metadata shows the new partition, so the group can rebalance again after it has settled.
    await until('each member to count its partitions as paused', async () => {
      const scrapes = await Promise.all(workers.map((worker) => worker.scrape()));
      const paused = scrapes.map((scrape) => scrape.sum('keylane_paused_on_request'));
      return paused.reduce((sum, n) => sum + n) === 7 && paused.every((n, i) => n === s.owned(workers[i]).length);
    });
    expect(await jsonOf(s, 'group')).toMatchObject({
      lag: 70,
      backlog: 0,
      partitions: Array(7).fill({ paused: true }),
    });
    expect(s.events('start')).toHaveLength(60);

    await jsonOf(s, `resume ${s.topic}:2`);
    await lagOf(workers, 60);
    expect(
      s
        .events('start')
        .slice(60)
        .map(({ partition }) => partition),
    ).toEqual(Array(10).fill(2));
    const resuming = keylane(s, `resume ${s.topic}`);
    workers.push(s.worker());
    expect(await resuming).toMatchObject({ status: 0, stdout: expect.stringContaining(`Resumed ${s.topic}:0-6`) });
    await s.caughtUp();
    expect(await s.faults()).toEqual(noFaults());
    expect(new Set(commandsLogged(s, 'pause').flatMap(({ partitions }) => partitions)).size).toBe(6);
  },
);

test('a pause of a stopped group holds when it starts, unless the worker takes no commands', async () => {
  const s = await scenario();
  await s.produce(5);
  expect((await jsonOf(s, `pause ${s.topic}:0 --new-group`)).partitions).toMatchObject([{ outcome: 'stored' }]);
  const worker = s.worker();
  await explained(worker, 'paused', ({ lag }) => lag === 5);
  expect(s.events('start')).toEqual([]);
  await worker.stop();
  s.worker({ env: { KEYLANE_CONTROL: 'off' } });
  await s.caughtUp();
  const unheard = await keylane(s, `resume ${s.topic} --timeout 1s`);
  expect(unheard).toMatchObject({ status: 1, stdout: expect.stringMatching(/not confirmed.*KEYLANE_CONTROL=off/) });
});

test.each(USUAL_PROTOCOLS)(
  'a skip writes one dead letter and goes on, while its owner leaves (%s)',
  async (protocol) => {
    const s = await scenario({ partitions: 3, protocol });
    const dead = await deadLetters(s);
    const workers = await groupOfThree(s, { env: { ...dead.env, ...FOR_EVER }, handle: failsAtFive });
    await s.produce(60, { keys: 1, ...inTurn(3) });
    const owner = workers.find((worker) => s.owned(worker).includes(0));
    const { sentence } = await explained(owner, 'stuck_record');

    // Behind the stuck record, and so only waiting; finished; and not there yet.
    for (const [offset, outcome] of [
      [6, 'not_stuck'],
      [4, 'finished'],
      [20, 'not_stuck'],
    ])
      expect(await jsonOf(s, `skip ${s.topic}:0:${offset}`, {}, 1)).toMatchObject({ outcome });
    expect(await dead.read()).toEqual([]);

    const skipping = keylane(s, /`keylane (skip .*)`$/.exec(sentence)[1]);
    expect(await owner.stop()).toBe(0);
    expect(await skipping).toMatchObject({ status: 0, stdout: expect.stringMatching(/^Skipping 1 record/) });
    await s.caughtUp();
    expect((await dead.read()).map(({ text }) => [text['keylane-offset'], text['keylane-error']])).toEqual([
      ['5', 'Skipped: by keylane skip, after it had failed with RangeError'],
    ]);
    expect(finishes(s, { partition: 0 })).toEqual([...range(0, 5), ...range(6, 20)]);
  },
);

test('with no dead-letter topic a skip needs --discard, also in a paused partition', async () => {
  const s = await scenario();
  await s.produce(10, { keys: 1 });
  const worker = s.worker({ handle: failsAtFive });
  expect((await explained(worker, 'stuck_record')).remedy).not.toContain('--discard');
  expect(await keylane(s, `skip ${s.topic}:0:5`)).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('--discard'),
  });
  await jsonOf(s, `pause ${s.topic}`);
  expect(await jsonOf(s, `skip ${s.topic}:0:5 --discard`)).toMatchObject({ outcome: 'done', discarded: true });
  expect([await s.committed(), finishes(s)]).toEqual([[6], range(0, 5)]);
  const scrape = await worker.scrape();
  expect(scrape.sum('keylane_records_total', { outcome: 'discarded' })).toBe(1);
  expect(scrape.sum('keylane_commands_total', { command: 'skip' })).toBe(1);
  expect(commandsLogged(s, 'skip').map(({ outcome }) => outcome)).toEqual(['no_dead_letter_topic', 'done']);
});

test('a skip does not move on while its dead letter is refused', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { create: false });
  await s.produce(10, { keys: 1 });
  const worker = s.worker({ env: { ...dead.env, ...FOR_EVER }, handle: failsAtFive });
  await logged(worker, 'record-failed');
  expect(await jsonOf(s, `skip ${s.topic}:0:5 --timeout 4s`, {}, 1)).toMatchObject({ outcome: 'still_writing' });
  expect(await s.committed()).toEqual([5]);
  await s.createTopic(dead.topic);
  await s.caughtUp();
  expect(await dead.offsets()).toEqual([5]);
});

test.each([
  [
    'heeds its signal',
    { handle: ({ offset }, { signal }) => offset === 5 && new Promise((_, no) => (signal.onabort = no)) },
  ],
  ...(EMBEDDED
    ? []
    : [['ignores its signal', { handle: ({ offset }) => offset === 5 && new Promise(() => undefined) }]]),
])('a skip ends a call that hangs and %s', async (_, parts) => {
  const s = await scenario();
  const dead = await deadLetters(s);
  await s.produce(10, { keys: 1 });
  await explained(s.worker({ env: dead.env, ...parts }), 'stuck_record');
  expect(await jsonOf(s, `skip ${s.topic}:0:5`)).toMatchObject({ outcome: 'done' });
  await s.caughtUp();
  expect([await dead.offsets(), finishes(s)]).toEqual([[5], [...range(0, 5), ...range(6, 10)]]);
});

test("a skip takes a parked key's first record, and a seek forgets parked keys and the gap map", async () => {
  const s = await scenario();
  await produceMixed(s, 6000, 1);
  const worker = s.worker({ env: SMALL, handle: sticking });
  await untilParked(s, 1, ({ position }) => position === 6000);
  expect((await jsonOf(s, 'group')).partitions).toMatchObject([
    { commitPoint: 0, lag: 6000, backlog: 0, parkedKeys: 1 },
  ]);
  await jsonOf(s, `skip ${s.topic}:0:0 --discard`);
  expect(await s.committed()).toEqual([2]);

  expect(await jsonOf(s, `seek ${s.topic}:0 --to 5990 --yes`)).toMatchObject({
    applied: true,
    partitions: [{ parkedKeys: 1 }],
  });
  s.open('heal');
  await s.caughtUp();
  expect(
    ascending(
      s
        .events('finish')
        .slice(3000)
        .map(({ offset }) => offset),
    ),
  ).toEqual(range(5990, 6000));
  expect([hasGaps((await s.commits())[0]), (await statusOf(worker)).parkedKeys]).toEqual([false, 0]);
});

test.each(USUAL_PROTOCOLS)(
  'a seek back repeats what it says, once, while members come and go (%s)',
  async (protocol) => {
    const s = await scenario({ partitions: 6, protocol });
    const [first, second] = await groupOfThree(s);
    const nowMs = Date.now();
    await s.produce(600, { make: (i) => ({ partition: i % 6, timestamp: nowMs - (i < 360 ? 3 : 1) * 3_600_000 }) });
    await s.caughtUp();

    const planned = await keylane(s, `seek ${s.topic} --to 2h`);
    expect(planned.stdout).toMatch(/repeats 240 records, and skips 0\..*\n.*forgetClaims.*\nNothing was changed/);
    expect(await s.committed()).toEqual(Array(6).fill(100));

    const seeking = jsonOf(s, `seek ${s.topic} --to 2h --yes`);
    await until('a member to have begun', async () => commandsLogged(s, 'seek').length > 0);
    const stopped = first.stop();
    const joined = s.worker();
    expect(await seeking).toMatchObject({ applied: true, partitions: Array(6).fill({ to: 60, outcome: 'done' }) });
    expect(await stopped).toBe(0);
    await until('the repeats', () => s.events('finish').length >= 840);
    await s.settled(second, s.workers[2], joined);

    // Nor does a restart of them all find the command again.
    await Promise.all(s.workers.map((worker) => worker.stop()));
    const last = s.worker();
    await s.produce(6, inTurn(6));
    await s.caughtUp();
    expect(await last.stop()).toBe(0);
    for (const { partition } of s.partitions)
      expect(finishes(s, { partition })).toEqual(ascending([...range(0, 101), ...range(60, 100)]));
  },
);

test('a seek to the end passes over a backlog, and repeats nothing of what has arrived since', async () => {
  const s = await scenario({ partitions: 2 });
  await s.produce(50, { keys: 1, make: () => ({ partition: 0 }) });
  const worker = s.worker({ handle: failsAtFive });
  const traffic = s.traffic(200, { make: () => ({ partition: 1 }) });
  await explained(worker, 'stuck_record');
  const { partitions } = await jsonOf(s, `seek ${s.topic} --to latest --yes`);
  expect(partitions[0]).toMatchObject({ from: 5, to: 50, skips: 45, repeats: 0 });
  await traffic.stop();
  await s.caughtUp();
  expect(finishes(s, { partition: 0 })).toEqual(range(0, 5));
  expect((await s.faults()).repeated).toEqual([]);
});

/** As a command does, it writes again when the owner's report has taken its place. */
async function give(s, given) {
  const store = storeOf(s);
  const [partition] = s.partitions;
  await until('an answer', async () => {
    const stored = new ControlEntries(await store.read()).of(partition);
    if (stored.answers.some(({ id }) => id === given.id)) return true;
    if (!stored.command) await store.write([encodeEntry(partition, { ...stored, command: given }, given.atMs)]);
  });
}

test('a seek forward past a parked key repeats nothing, and runs what that key has beyond it', async () => {
  const s = await scenario();
  await produceMixed(s, 6000, 1);
  const worker = s.worker({ env: SMALL, handle: sticking });
  await untilParked(s, 1, ({ position }) => position === 6000);
  // As it was planned when the log ended here.
  const atMs = Date.now();
  const seek = { id: 'on', verb: 'seek', by: 'test', atMs, untilMs: atMs + 60_000, offset: 5000, forward: true };
  await give(s, seek);
  await logged(worker, 'command', { id: 'on', outcome: 'done' });
  s.open('heal');
  await s.caughtUp();
  expect(finishes(s)).toEqual(range(0, 6000).filter((offset) => offset % 2 === 1 || offset >= 5000));
});

test('a seek of a stopped group takes the place of one that still waits', async () => {
  const s = await scenario();
  await s.produce(10);
  const atMs = Date.now();
  const old = { id: 'old', verb: 'seek', by: 'test', atMs, untilMs: atMs + 600_000, offset: 0 };
  const entry = { paused: false, pausesNew: false, answers: [], command: old };
  await storeOf(s).write([encodeEntry(s.partitions[0], entry, atMs)]);
  await jsonOf(s, `seek ${s.topic} --to latest --yes --new-group`);
  await s.produce(1);
  s.worker();
  await s.caughtUp();
  expect(finishes(s)).toEqual([10]);
  expect((await keylane(s, `resume ${s.topic}`)).stdout).toContain('There was no pause');
});

test('each pause keeps who gave it first, and its command resumes it and no other', async () => {
  const s = await scenario({ partitions: 2 });
  const other = await s.createTopic(`other-${s.topic}`, 2);
  const worker = s.worker({ env: { KEYLANE_TOPICS: `${s.topic},${other}` } });
  await logged(worker, 'ownership');
  const as = (USER) => ({ USER, SUDO_USER: '' });
  await jsonOf(s, `pause ${s.topic}:1`, as('ada'));
  await jsonOf(s, `pause ${other}`, as('bob'));
  await jsonOf(s, `pause ${other}:0`, as('eve'));
  const bobs = { by: expect.stringMatching(/^bob@/), sinceMs: expect.any(Number), command: `keylane resume ${other}` };
  const { pauses } = await jsonOf(s, 'group');
  expect(pauses).toMatchObject([
    { by: expect.stringMatching(/^ada@/), command: `keylane resume ${s.topic}:1`, partitions: [s.partitions[1]] },
    { ...bobs, partitions: { length: 2 } },
  ]);
  await jsonOf(s, pauses[0].command.replace('keylane ', ''));
  expect((await statusOf(worker)).partitions.map((each) => each.pauses)).toEqual([
    [bobs],
    [bobs],
    undefined,
    undefined,
  ]);
});

test('a command goes on to its end when its reader has left', async () => {
  const s = await scenario();
  await s.produce(10);
  const run = command(`seek ${s.topic} --to 7 --yes --new-group`.split(' '), envOf(s));
  run.child.stdout.destroy();
  expect([(await run.ended).status, await s.committed()]).toEqual([0, [7]]);
});

test('a stopped group is moved at once, and its gap map is cleared', async () => {
  const s = await scenario();
  await s.produce(50);
  const worker = s.worker({ handle: failsAtFive });
  await until('the others to finish', () => s.events('finish').length === 49);
  await worker.stop();
  expect(await jsonOf(s, `seek ${s.topic}:0 --to 3 --yes`)).toMatchObject({ applied: true, repeats: 46, skips: 0 });
  expect(await s.commits()).toMatchObject([{ offset: 3, metadata: '' }]);
  expect(await jsonOf(s, `skip ${s.topic}:0:5 --discard`, {}, 1)).toMatchObject({ outcome: 'no_owner' });
  for (const [where, message] of [
    ['51', /choose from 0 to 50/],
    ['2999-01-01', /has not come yet/],
    ['soon', /Write earliest/],
  ])
    expect(await keylane(s, `seek ${s.topic} --to ${where} --yes`)).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(message),
    });
});

test('a command that its owner did not take in time, or that was interrupted, never fires', async () => {
  const s = await scenario();
  const store = storeOf(s);
  const entry = async () => new ControlEntries(await store.read()).of(s.partitions[0]);
  await s.produce(10);
  const worker = s.worker();
  await s.caughtUp();
  s.freeze(worker);
  const interrupted = command(`seek ${s.topic} --to earliest --yes`.split(' '), envOf(s));
  await until('the command', async () => (await entry()).command);
  interrupted.child.kill('SIGINT');
  expect([(await interrupted.ended).status, (await entry()).command]).toEqual([1, undefined]);

  const late = await keylane(s, `seek ${s.topic} --to earliest --yes --timeout 1s`);
  expect(late).toMatchObject({ status: 1, stderr: expect.stringContaining('was not done, and will not be') });
  worker.signal('SIGCONT');
  await logged(worker, 'command', { outcome: 'expired' });
  await until('its answer', async () => !(await entry()).command);

  // From a clock that is a day ahead.
  const atMs = Date.now() + 86_400_000;
  const ahead = { id: 'ahead', verb: 'seek', by: 'test', atMs, untilMs: atMs + 30_000, offset: 0 };
  await give(s, ahead);
  await logged(worker, 'command', { id: 'ahead', outcome: 'expired' });
  expect(s.events('start')).toHaveLength(10);
});

test('an old pause is written again, so that Kafka does not forget it, and a foreign entry is ignored', async () => {
  const s = await scenario({ partitions: 2 });
  const store = storeOf(s);
  const atMs = Date.now() - 3_600_000;
  const left = { id: 'left', verb: 'seek', by: 'test', atMs, untilMs: atMs + 30_000, offset: 0, takenBy: 'gone' };
  const old = encodeEntry(s.partitions[0], { paused: true, pausesNew: false, answers: [], command: left }, atMs);
  await store.write([old, { ...s.partitions[1], text: 'klc9:?' }]);
  await s.produce(2, inTurn(2));
  const worker = s.worker();
  await until(
    'the rewrite',
    async () => new ControlEntries(await store.read()).of(s.partitions[0]).writtenAtMs > Date.now() - 600_000,
  );
  await until('the other to run', () => s.events('finish').length === 1);
  expect(s.events('start')).toMatchObject([{ partition: 1 }]);
  expect(worker.events('control-ignored')).toMatchObject([{ partitions: [`${s.topic}:1`] }]);
  expect(await keylane(s, `pause ${s.topic}`)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('did not write'),
  });
  expect((await store.read()).map(({ text }) => text)).toContain('klc9:?');
});
