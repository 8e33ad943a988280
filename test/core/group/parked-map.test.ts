import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeGapMap, encodeGapMap, padGapMap } from '../../../src/core/group/gap-map.js';
import { decodeProgress, encodeProgress, mostParkedKeys } from '../../../src/core/group/parked-map.js';

const FIXTURE = {
  base: 42,
  progress: {
    position: 5000,
    finished: [[5001, 5100]],
    parked: [
      { hash: 0xdeadbeefcafe, offset: 42, failure: { attempts: 7, sinceMs: 1_800_000_000_000 } },
      { hash: 1, offset: 1000 },
    ],
  },
  metadata: 'kl2:42:8a90aba9:1800000000:-r87-2q3ABHBAAAAAAA-dA:5000:rBjD:3b197eeb',
};

test('the stored form is pinned', () => {
  const { base, progress, metadata } = FIXTURE;
  expect(encodeProgress(base, progress, 'key', 4096)).toBe(metadata);
  expect(decodeProgress(base, metadata, 'key')).toEqual(progress);
  expect(decodeProgress(base, padGapMap(base, metadata, 300), 'key')).toEqual(progress);
});

test('with no key parked, version 1 is written, and it opens whole', () => {
  const progress = { position: 42, finished: [[43, 100]], parked: [] };
  expect(encodeProgress(42, progress, 'key', 4096)).toBe(encodeGapMap(42, progress.finished, 4096));
  expect(decodeProgress(42, 'kl1:42:rB5B:882a8b39', 'header:any')).toEqual(progress);
});

test('a map is ignored by a reader of version 1, under another ordering or offset, and when any character is wrong', () => {
  const { base, metadata } = FIXTURE;
  expect(decodeGapMap(base, metadata)).toEqual({ ignored: expect.stringContaining('version 2') });
  expect(decodeProgress(base, metadata, 'header:tenant')).toEqual({ ignored: expect.stringContaining('ordering') });
  expect(decodeProgress(base + 1, metadata, 'key')).toEqual({ ignored: expect.stringContaining('offset 42') });
  for (let at = 0; at < metadata.length; at++) {
    const changed = metadata.slice(0, at) + (metadata[at] === '3' ? '4' : '3') + metadata.slice(at + 1);
    expect(decodeProgress(base, changed, 'key')).toHaveProperty('ignored');
  }
});

test('the default limit takes 150 keys, with room for the others', () => {
  expect(mostParkedKeys(4096)).toBe(150);
  const failure = (i) => ({ attempts: 5000, sinceMs: 1_800_000_000_000 + i * 86_400_000 });
  const parked = Array.from({ length: 150 }, (_, i) => ({
    hash: 2 ** 48 - 1 - i,
    offset: i * 3e7,
    failure: failure(i),
  }));
  const metadata = encodeProgress(0, { position: 1e15, finished: [], parked }, 'key', 4096);
  expect(decodeProgress(0, metadata).parked).toHaveLength(150);
  expect(metadata.length).toBeLessThanOrEqual(3072);
});

test('whatever the limit, each key replays from some record on, and no unfinished record is skipped', () => {
  const key = fc.record({ doneBelow: fc.nat(200), parked: fc.boolean() });
  const cases = [
    fc.array(key, { minLength: 1, maxLength: 8 }),
    fc.array(fc.nat(7), { minLength: 200, maxLength: 200 }),
  ];
  const property = fc.property(...cases, fc.nat(200), (keys, draws, limit) => {
    const log = draws.map((draw) => draw % keys.length);
    const isDone = (offset) => offset < keys[log[offset]].doneBelow;
    const gaps = [...log.keys()].filter((offset) => !isDone(offset) && !keys[log[offset]].parked);
    const finished = gaps.map((gap, i) => [gap + 1, gaps[i + 1] ?? log.length]).filter(([from, to]) => from < to);
    const parked = keys.flatMap(({ parked, doneBelow }, hash) => (parked ? { hash, offset: doneBelow } : []));
    const position = gaps[0] ?? log.length;
    const base = Math.min(position, ...parked.map(({ offset }) => offset));
    const metadata = encodeProgress(base, { position, finished, parked }, 'key', limit);
    expect(metadata.length).toBeLessThanOrEqual(limit);

    const read = decodeProgress(base, metadata, 'key');
    const replaying = new Set();
    log.forEach((hash, offset) => {
      const entry = read.parked.find((each) => each.hash === hash);
      const inMap = offset < read.position || read.finished.some(([from, to]) => from <= offset && offset < to);
      const skipped = entry ? offset < entry.offset : inMap;
      if (skipped) expect([isDone(offset), replaying.has(hash)]).toEqual([true, false]);
      else replaying.add(hash);
      if (limit >= 190 && parked.length <= 5) expect(skipped).toBe(isDone(offset));
    });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
