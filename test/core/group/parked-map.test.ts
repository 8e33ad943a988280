import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  decodeGapMap,
  encodeGapMap,
  mostParkedKeys,
  padGapMap,
  parkedBytes,
  widestGapMap,
} from '../../../src/core/group/gap-map.js';
import { logOf } from '../../../src/core/group/origin.js';

const origin = { log: logOf('cluster', 'topic') };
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
};
const VERSION_2 = 'kl2:42:8a90aba9:1800000000:-r87-2q3ABHBAAAAAAA-dA:5000:rBjD:3b197eeb';
const VERSION_3 = 'kl3:42:lUmWxlb4NQd:KpuKkgw0z01B-6E-r87-2q3ABHBAAAAAAA-dA:rBjD:50aded82';

test('the stored form is pinned', () => {
  const { base, progress } = FIXTURE;
  expect(encodeGapMap(base, progress, origin, 'key', 4096)).toBe(VERSION_3);
  expect(decodeGapMap(base, VERSION_3, 'key')).toEqual({ ...progress, origin });
  expect(decodeGapMap(base, padGapMap(base, VERSION_3, 300), 'key')).toEqual({ ...progress, origin });
});

test('version 2 opens whole, also when it was padded', () => {
  const { base, progress } = FIXTURE;
  const padded = `${VERSION_2.slice(0, -9)}AAAA`;
  expect(decodeGapMap(base, VERSION_2, 'key')).toEqual(progress);
  expect(decodeGapMap(base, `${padded}:${crc32(padded).toString(16).padStart(8, '0')}`, 'key')).toEqual(progress);
});

test.each([VERSION_2, VERSION_3])('%s is ignored under another ordering or offset, or if it is damaged', (metadata) => {
  const { base } = FIXTURE;
  const ignored = (position, why) => ({ position, finished: [], parked: [], ignored: expect.stringContaining(why) });
  expect(decodeGapMap(base, metadata, 'header:tenant')).toMatchObject(ignored(base, 'ordering'));
  expect(decodeGapMap(base + 1, metadata, 'key')).toEqual(ignored(base + 1, 'offset 42'));
  for (let at = 0; at < metadata.length; at++) {
    const changed = metadata.slice(0, at) + (metadata[at] === '3' ? '4' : '3') + metadata.slice(at + 1);
    expect(decodeGapMap(base, changed, 'key')).toEqual(ignored(base, ''));
  }
});

test.each([
  [4096, 227],
  [32_767, 1865],
])(
  'a limit of %i takes %i keys, with room for the others, and with their failures unless they lie far apart',
  (limit, keys) => {
    expect(mostParkedKeys(limit)).toBe(keys);
    const mapOf = (distance, finished = []) => {
      const failure = (i) => ({ attempts: 20, sinceMs: 1_800_000_000_000 + (i % 1000) * 1000 });
      const parked = Array.from({ length: keys }, (_, i) => ({
        hash: 2 ** 48 - 1 - i,
        offset: i * distance,
        failure: failure(i),
      }));
      const metadata = encodeGapMap(0, { position: 1e15, finished, parked }, origin, 'key', limit);
      expect(metadata.length).toBeLessThanOrEqual(limit);
      return decodeGapMap(0, metadata);
    };
    const width = widestGapMap(limit - parkedBytes(keys));
    const finished = Array.from({ length: width / 2 }, (_, i) => [1e15 + 2 * i + 1, 1e15 + 2 * i + 2]);
    const [near, far] = [mapOf(1000, finished), mapOf(3e7, finished)];
    expect([near.finished, far.finished]).toEqual([finished, finished]);
    expect(far.parked.map(({ offset }) => offset)).toEqual(Array.from({ length: keys }, (_, i) => i * 3e7));
    expect(near.parked.filter(({ failure }) => failure?.attempts === 20)).toHaveLength(keys);
  },
);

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
    const metadata = encodeGapMap(base, { position, finished, parked }, origin, 'key', limit);
    expect(metadata.length).toBeLessThanOrEqual(limit);

    const read = decodeGapMap(base, metadata, 'key');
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
