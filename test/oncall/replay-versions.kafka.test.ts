import { expect, test } from 'vitest';
import { command } from '../support/command.js';
import { letterOf, moduleOf } from '../support/dead-letters.js';
import { moduleWorker } from '../support/module-worker.js';
import { envOf, jsonOf, keylane } from '../support/oncall.js';
import { deadLetters } from '../support/read-topic.js';
import { scenario, until } from '../support/scenario.js';

const LAST = { KEYLANE_BATCH_KEEP: 'last' };
const FIXED = 'export default { handleBatch: (all) => all.forEach(({ offset }) => note(offset)) };';

async function sink(code = FIXED) {
  const s = await scenario();
  const dead = await deadLetters(s);
  return { s, dead, env: { ...dead.env, ...LAST, KEYLANE_HANDLER: moduleOf(s, code) } };
}

test("under `last` a replay runs only a key's newest version, however often and with whatever filter", async () => {
  const { s, dead, env } = await sink();
  // Five versions of `a` fail. The one of `b` fails too, but a later one succeeds.
  await s.produce(6, { make: (i) => ({ key: i < 5 ? 'a' : 'b' }) });
  moduleWorker(
    s,
    ({ PermanentError }) => ({
      handleBatch(records) {
        if (records[0].offset < 6) throw new PermanentError(`bad ${records[0].offset}`);
      },
    }),
    { env: { ...dead.env, ...LAST, KEYLANE_BATCH_WAIT: '200ms' } },
  );
  await s.caughtUp();
  await s.produce(1, { make: () => ({ key: 'b' }) });
  await s.caughtUp();
  expect(await dead.offsets()).toEqual([0, 1, 2, 3, 4, 5]);

  const result = await jsonOf(s, 'dead-letters replay', env);
  expect(s.notes()).toEqual([4]);
  expect(result).toMatchObject({ records: 1, superseded: 5, succeeded: 1, raced: [] });
  expect(await jsonOf(s, 'dead-letters replay --error 2', env)).toMatchObject({ records: 0, superseded: 1 });
  await jsonOf(s, 'dead-letters replay --restart', env);
  expect(s.notes()).toEqual([4, 4]);
});

test('a version is replayed only on request when Kafka has deleted what came after it', async () => {
  const { s, dead, env } = await sink();
  await s.produce(5, { make: (i) => ({ key: i < 3 ? 'k0' : 'other' }) });
  await s.cluster.produceAll([1, 0].map((offset) => letterOf(s, dead.topic, offset, 1)));
  await s.trim(3);
  expect(await jsonOf(s, 'dead-letters replay', env, 1)).toMatchObject({ records: 0, superseded: 1, unverified: 1 });
  await jsonOf(s, 'dead-letters replay --unverified', env);
  expect(s.notes()).toEqual([1]);
});

test('nor is one whose own record is missing from the log, as after compaction, and the request repeats no other', async () => {
  const { s, dead, env } = await sink();
  await s.produce(2, { make: (i) => ({ key: i === 0 ? 'other' : 'k1' }) });
  await s.cluster.produceAll([0, 1].map((offset) => letterOf(s, dead.topic, offset)));
  expect(await jsonOf(s, 'dead-letters replay', env, 1)).toMatchObject({ succeeded: 1, unverified: 1 });
  expect(s.notes()).toEqual([1]);
  const rest = await jsonOf(s, 'dead-letters replay --unverified', env);
  expect(s.notes()).toEqual([1, 0]);
  expect(rest).toMatchObject({ records: 1, earlier: 1, superseded: 0, unverified: 0 });
});

test('a version is not replayed while the group has yet to run an older one in its place', async () => {
  const { s, dead, env } = await sink();
  await s.produce(2, { keys: 1 });
  const worker = moduleWorker(
    s,
    ({ PermanentError, RetryLaterError, isOpen }) => ({
      handleBatch([{ offset }]) {
        if (offset === 1) throw new PermanentError('bad');
        if (!isOpen('up')) throw new RetryLaterError('down');
      },
    }),
    { env: { ...dead.env, ...LAST, KEYLANE_BATCH_WAIT: '200ms' } },
  );
  await until('the older one to fail', () => worker.events('record-failed').some(({ offset }) => offset === 0));
  expect(await keylane(s, 'dead-letters replay', env)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`yet to run ${s.topic}:0:0, which would overwrite the newer ${s.topic}:0:1`),
  });
  s.open('up');
  await s.caughtUp();
  await jsonOf(s, 'dead-letters replay', env);
  expect(s.notes()).toEqual([1]);
});

test('a replay fails, and names the record, when the group runs a newer version meanwhile', async () => {
  const { s, dead, env } = await sink(
    "export default { async handleBatch() { note('began'); while (!isOpen('go')) await sleep(20); } };",
  );
  await s.produce(1, { keys: 1 });
  await s.cluster.produceAll([letterOf(s, dead.topic, 0)]);
  s.worker();
  await s.caughtUp();
  const run = command(['dead-letters', 'replay', '--json'], envOf(s, env));
  await until('the replay', () => s.notes().length > 0);
  await s.produce(2, { make: (i) => ({ key: `k${i}` }) });
  await s.caughtUp();
  s.open('go');
  const { status, stdout } = await run.ended;
  expect([status, JSON.parse(stdout).raced]).toEqual([1, [{ ...s.partitions[0], offset: 1 }]]);
});
