import { expect, test } from 'vitest';
import { groupOfThree, jsonOf, keylane } from '../support/oncall.js';
import { KEPT, scenario, until } from '../support/scenario.js';
import { statusOf } from '../support/status.js';

test('group and peek show a running group of three, before and after a member leaves', async () => {
  const s = await scenario({ partitions: 3, protocol: 'cooperative' });
  const workers = await groupOfThree(s, {
    handle: ({ partition, offset }, _, { gate }) => partition === 1 && offset === 2 && gate('go'),
    env: { KEYLANE_DRAIN_TIMEOUT: '100ms' },
  });
  await s.produce(30, { keys: 1000, make: (i) => ({ partition: i % 3, value: `v${i}` }) });
  await until('all but one', async () => (await jsonOf(s, 'group')).backlog === 1);
  const owner = workers.find((worker) => s.owned(worker).includes(1));
  const { memberId } = await statusOf(owner);
  const group = await jsonOf(s, 'group');
  expect(group).toMatchObject({ lag: 8, state: 'Stable', members: { length: 3 } });
  expect(group.members.find((each) => each.memberId === memberId)).toMatchObject({
    lag: 8,
    partitions: [s.partitions[1]],
  });
  expect(group.partitions[1]).toEqual({
    ...{ topic: s.topic, partition: 1, member: memberId, commitPoint: 2, logEnd: 10 },
    ...{ lag: 8, backlog: 1, delayed: 0, parkedKeys: 0, paused: false },
  });

  const during = [jsonOf(s, 'group'), jsonOf(s, `peek ${s.topic}:1:2`)];
  await owner.stop();
  expect(await Promise.all(during)).toMatchObject([{ lag: 8 }, { offset: 2, value: 'v7' }]);
  await s.settled(...workers.filter((worker) => worker !== owner));
  // With a handler that is not on this machine, and no topics named.
  const { stdout } = await keylane(s, 'group', { KEYLANE_HANDLER: 'elsewhere.ts', KEYLANE_TOPICS: '' });
  expect(stdout).toMatch(/with 2 members. Lag: 8 · Left to do: 1\n/);
  expect(stdout).toMatch(new RegExp(`Parked keys.*\\n.*\\n│ ${s.topic}:1 +│ +2 │ +10 │ +8 │`));
  expect(await keylane(s, 'group', { KAFKA_GROUP_ID: 'mistyped' })).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('check KAFKA_GROUP_ID'),
  });
});

test("peek gives a record's bytes whole as JSON, and as harmless text in a terminal", async () => {
  const s = await scenario({ config: KEPT });
  const hostile = 'é\u001b[2J\u009b\u202e\r\n\u007f';
  const binary = Buffer.from([0xff, 0x1b, 0x41]);
  const records = [
    { key: hostile, value: hostile, headers: { [hostile]: hostile }, timestamp: 1_700_000_000_000 },
    { key: binary, value: binary, headers: { h: binary } },
    { key: null, value: null },
    { key: '', value: 'é'.repeat(50_000) },
  ];
  await s.produce(4, { make: (i) => records[i] });
  const runs = await Promise.all(
    [0, 1, 2, 3].flatMap((i) => ['', ' --json'].map((flag) => keylane(s, `peek ${s.topic}:0:${i}${flag}`))),
  );
  expect(runs.map(({ stdout }) => /[\p{Cc}\p{Cf}]/u.test(stdout.replaceAll('\n', '')))).toEqual(Array(8).fill(false));
  const [text, json] = [0, 1].map((which) => runs.filter((_, i) => i % 2 === which).map(({ stdout }) => stdout));
  expect(text[0]).toContain('2023-11-14T22:13:20.000Z\nKey: é\\x1b[2J\\x9b\\u{202e}\\r\\n\\x7f\n');
  expect(text[1]).toContain('Value, 3 bytes: \\xff\\x1bA\n');
  expect(text[2]).toContain('tombstone');
  expect(text[3]).toMatch(/Value, 100,000 bytes: é{8192}… \(--json/);
  expect(json.map((each) => JSON.parse(each))).toMatchObject([
    { key: hostile, value: hostile, headers: [{ key: hostile, value: hostile }] },
    { keyBase64: '/xtB', valueBase64: '/xtB', headers: [{ key: 'h', valueBase64: '/xtB' }] },
    { key: null, value: null },
    records[3],
  ]);
});

test.each([
  ['peek T:0:1', 1, /holds offsets 0 to 0/],
  ['peek T:7:0', 2, /has no partition 7: its last is 0/],
  ['peek nowhere:0:0', 2, /nowhere does not exist/],
  ['peek T:0', 2, /Write TOPIC:PARTITION:OFFSET/],
  ['pause T:0:0', 2, /Write TOPIC or TOPIC:PARTITION/],
  ['seek T', 2, /--to/],
  ['dead-letters list', 2, /KEYLANE_DEAD_LETTER_TOPIC/],
  ['dead-letters list --since 1h --until 2h', 2, /--since must come before --until/],
])('keylane %s ends with %i, and says why', async (line, status, message) => {
  const s = await scenario();
  await s.produce(1);
  expect(await keylane(s, line.replace(' T', ` ${s.topic}`))).toMatchObject({
    status,
    stdout: '',
    stderr: expect.stringMatching(message),
  });
});
