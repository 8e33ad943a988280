import { describe, expect, test } from 'vitest';
import { mapOf } from '../support/gap-maps.js';
import { checkHistory, noFaults, wholeLogs } from '../../src/harness/checker.js';

const P = { topic: 't', partition: 0 };
const owning = (type) => (member) => ({ type, member, partitions: [P] });
const [assigned, revoked, lost] = ['assigned', 'revoked', 'lost'].map(owning);
const record =
  (type) =>
  (member, offset, key = 'a', thread = 0) => ({ type, member, thread, ...P, offset, key, attempt: 1 });
const [start, finish, fail] = ['start', 'finish', 'fail'].map(record);
const run = (...args) => [start(...args), finish(...args)];
const commit = (offset, ...finished) => ({
  type: 'commit',
  ...P,
  offset,
  metadata: mapOf(offset, finished),
});
const died = (member) => ({ type: 'died', member });
const frozen = (member) => ({ type: 'frozen', member });

/** The kinds of fault in the history of a log of `end` records, which A owns at first. */
function found(end, ...history) {
  const faults = checkHistory([assigned('A'), ...history.flat(2)], wholeLogs([P], [end]));
  return Object.fromEntries(Object.entries(faults).filter(([, list]) => list.length > 0));
}

describe('the checker passes', () => {
  test('keys that overtake each other, a retry, and a hand-over with a gap map', () => {
    const history = [
      [start('A', 0), run('A', 1, 'b'), fail('A', 0), run('A', 3, 'b'), commit(0, [1, 2], [3, 4])],
      [revoked('A'), assigned('B'), run('B', 0), run('B', 2), commit(4)],
    ];
    expect(found(4, ...history)).toEqual({});
  });

  test('records with no key that run at once and in any order', () => {
    expect(found(2, start('A', 1, null), run('A', 0, null), finish('A', 1, null))).toEqual({});
  });

  test('one key in two partitions at once', () => {
    const other = { ...P, partition: 1 };
    const history = [
      { type: 'assigned', member: 'A', partitions: [P, other] },
      start('A', 0),
      ...run('A', 0).map((event) => ({ ...event, ...other })),
      finish('A', 0),
    ];
    expect(checkHistory(history, wholeLogs([P, other], [1, 1]))).toEqual(noFaults());
  });

  test('a commit over offsets that the log does not hold', () => {
    const history = [assigned('A'), ...run('A', 0), ...run('A', 5), commit(7)];
    expect(checkHistory(history, [{ ...P, offsets: [0, 5] }])).toEqual(noFaults());
  });

  test('a replay after a crash, of which it only counts the repeats', () => {
    const before = [run('A', 0), commit(1), run('A', 1), run('A', 2), start('A', 3), died('A')];
    const after = [assigned('B'), run('B', 1), run('B', 2), run('B', 3), commit(4)];
    expect(found(4, ...before, ...after)).toEqual({ repeated: ['t:0@1 in B', 't:0@2 in B'] });
  });

  test('a replay by the same member after a loss', () => {
    const twice = [run('A', 0), run('A', 1), lost('A'), assigned('A'), run('A', 0), run('A', 1)];
    expect(Object.keys(found(2, ...twice))).toEqual(['repeated']);
  });
});

describe('the checker catches', () => {
  test('a record that never ran, one that never ended and one that only failed', () => {
    expect(found(4, run('A', 0), start('A', 2, 'b'), start('A', 3, 'c'), fail('A', 3, 'c'))).toEqual({
      lost: ['t:0@1', 't:0@2', 't:0@3'],
    });
  });

  test('a record that finished twice', () => {
    expect(found(1, run('A', 0), run('A', 0))).toEqual({ repeated: ['t:0@0 in A'] });
  });

  test("a key's records in the wrong order", () => {
    expect(found(3, run('A', 1), run('A', 0), run('A', 2))).toEqual({ reordered: ['t:0@0 in A, after 1'] });
  });

  test('a record that overtook a retry, even when the retry is by the next owner', () => {
    const history = [start('A', 0), fail('A', 0), run('A', 1), revoked('A'), assigned('B'), run('B', 0), run('B', 2)];
    expect(found(3, ...history)).toEqual({ reordered: ['t:0@0 in B, after 1'] });
  });

  test('a replay with no change of owner', () => {
    expect(found(2, run('A', 0), run('A', 1), run('A', 0), run('A', 1)).reordered).toEqual(['t:0@0 in A, after 1']);
  });

  test("a replay that skips the key's later record, and so undoes it", () => {
    const history = [run('A', 0), run('A', 1), died('A'), assigned('B'), run('B', 0)];
    expect(found(2, ...history).reordered).toEqual(['t:0@0 ran last, after 1']);
  });

  test('two records of one key at once', () => {
    expect(found(2, start('A', 0), run('A', 1, 'a', 1), finish('A', 0))).toEqual({
      overlapping: ['t:0@1 in A, while 0 ran in A'],
    });
  });

  test('a record that the next owner starts while the last one still runs it', () => {
    expect(found(1, start('A', 0), lost('A'), assigned('B'), run('B', 0), fail('A', 0))).toEqual({
      overlappingAcrossMembers: ['t:0@0 in B, while 0 ran in A'],
    });
  });

  test('a commit that goes back', () => {
    expect(found(2, run('A', 0), run('A', 1), commit(2), commit(1))).toEqual({ backwardCommits: ['t:0 from 2 to 1'] });
  });

  test('a commit past a running record, though the record finishes later', () => {
    expect(found(2, start('A', 0), run('A', 1, 'b'), commit(2), finish('A', 0))).toEqual({
      prematureCommits: ['t:0 at 2 covers 0'],
    });
  });

  test('a gap map that claims an unfinished record', () => {
    const history = [run('A', 1, 'b'), commit(0, [1, 3]), run('A', 0), run('A', 2)];
    expect(found(3, ...history)).toEqual({ prematureCommits: ['t:0 at 0 covers 2'] });
  });

  test.each([
    ['gave the partition up', revoked('A'), 'nobody'],
    ['lost the partition', lost('A'), 'nobody'],
    ['has not noticed its successor', assigned('B'), 'B'],
  ])('a start by a member that %s', (_, change, owner) => {
    expect(found(1, change, run('A', 0))).toEqual({ staleStarts: [`t:0@0 in A, while ${owner} owned it`] });
  });

  test("a thawed member's starts, but for the one that each thread may have been frozen in", () => {
    const history = [frozen('A'), assigned('B'), run('A', 0, 'a', 0), run('A', 1, 'b', 1), run('A', 2, 'c', 0)];
    expect(found(3, ...history)).toEqual({ staleStarts: ['t:0@2 in A, while B owned it'] });
  });
});
