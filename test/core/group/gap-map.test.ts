import { readFileSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decodeGapMap, mostGaps, padGapMap, widestGapMap } from '../../../src/core/group/gap-map.js';
import type { Range } from '../../../src/core/group/map-digits.js';
import { logOf } from '../../../src/core/group/origin.js';
import { checkpointOf, chooseStart } from '../../../src/core/group/start-position.js';
import { mapOf, NO_ORIGIN, rangesIn } from '../../support/gap-maps.js';

const RUNS = { seed: 1, numRuns: 300 };
const IGNORED = { ignored: expect.any(String) };

function rangesOf(base: number, lengths: number[][]): Range[] {
  let top = base;
  return lengths.map(([gap, run]) => [(top += gap), (top += run)]);
}

/** Short lengths favour the bit encoding, long ones the runs. */
const maps = fc
  .tuple(fc.oneof(fc.nat(100), fc.integer({ min: 0, max: 2 ** 52 })), fc.constantFrom(2, 40, 2000, 2 ** 33))
  .chain(([base, max]) => {
    const length = fc.integer({ min: 1, max });
    const lengths = fc.array(fc.tuple(length, length), { minLength: 1, maxLength: 150, size: 'max' });
    return lengths.map((each) => ({ base, finished: rangesOf(base, each) }));
  });

const signed = (text: string) => `${text}:${crc32(text).toString(16).padStart(8, '0')}`;

describe('a gap map', () => {
  test('reads back as it was written, in either encoding, and is plain ASCII', () => {
    const encodings = new Set();
    fc.assert(
      fc.property(maps, ({ base, finished }) => {
        const metadata = mapOf(base, finished, 4096);
        encodings.add(metadata.split(':')[3][0]);
        expect(metadata).toMatch(/^[!-~]+$/);
        expect(rangesIn(base, metadata)).toEqual(finished);
      }),
      RUNS,
    );
    expect(encodings).toEqual(new Set(['r', 'b']));
  });

  test('names its log, and what there was when the group began, also when nothing has finished', () => {
    const origin = { log: logOf('cluster', 'topic'), partitions: 12, matched: new Map([['name', 'then']]) };
    const metadata = mapOf(7, [], 4096, origin);
    expect(metadata).toBe('kl3:7:lUmWxlb4NQd:nM:snamethen:aa5e14e7');
    expect(decodeGapMap(7, metadata)).toEqual({ position: 7, finished: [], parked: [], origin });
  });

  test('gives up what the subscription matched before it gives up a range', () => {
    const origin = { ...NO_ORIGIN, partitions: 3, matched: new Map([['name', 'then']]) };
    const finished = rangesOf(0, Array(widestGapMap(256)).fill([1, 1]));
    const read = decodeGapMap(0, mapOf(0, finished, 256, origin));
    expect(read.origin).toEqual({ ...NO_ORIGIN, partitions: 3 });
    expect(read.finished.length).toBeGreaterThanOrEqual(widestGapMap(256) / 2);
  });

  test('is read past a field of a later release, unless that has a capital', () => {
    expect(rangesIn(5, signed('kl3:5:fBAB:rBB:uC'))).toEqual([[6, 7]]);
    expect(rangesIn(5, signed('kl3:5:XBAB:rBB'))).toEqual({ ignored: expect.stringContaining('the field X') });
  });

  test('keeps to any limit, and is cut from the top only', () => {
    let cut = 0;
    fc.assert(
      fc.property(maps, fc.nat(200), ({ base, finished }, limit) => {
        const metadata = mapOf(base, finished, limit);
        const read = rangesIn(base, metadata) as Range[];
        const top = read.at(-1)?.[1] ?? base;
        if (top > base && top < finished.at(-1)![1]) cut++;
        expect(metadata.length).toBeLessThanOrEqual(limit);
        expect(read).toEqual(finished.filter(([from]) => from < top).map(([from, to]) => [from, Math.min(to, top)]));
      }),
      RUNS,
    );
    expect(cut).toBeGreaterThan(50);
  });

  test('is whole when it has no more gaps than are promised to fit', () => {
    const length = fc.constantFrom(1, 32, 32 ** 2, 32 ** 3, 32 ** 6);
    const pattern = fc.array(fc.tuple(length, length), { minLength: 1, maxLength: 6 });
    fc.assert(
      fc.property(pattern, fc.integer({ min: 64, max: 4096 }), (lengths, limit) => {
        const base = 2 ** 52;
        const finished = rangesOf(
          base,
          Array.from({ length: limit / 2 }, (_, i) => lengths[i % lengths.length]),
        );
        while (finished.length > mostGaps(limit, finished.at(-1)![1] - base)) finished.pop();
        expect(String(rangesIn(base, mapOf(base, finished, limit)))).toBe(String(finished));
      }),
      RUNS,
    );
  });

  test.each([64, 256, 4096])('is whole at the widest that %i bytes promise, with every other offset open', (limit) => {
    const base = 2 ** 52;
    const finished = rangesOf(base, Array(widestGapMap(limit) / 2).fill([1, 1]));
    expect(rangesIn(base, mapOf(base, finished, limit))).toEqual(finished);
  });
});

describe('metadata is ignored', () => {
  test('when one character has changed, or its end is missing', () => {
    fc.assert(
      fc.property(maps, fc.nat(), fc.string({ minLength: 1, maxLength: 1 }), ({ base, finished }, place, character) => {
        const metadata = mapOf(base, finished, 4096);
        const at = place % metadata.length;
        fc.pre(metadata[at] !== character);
        expect(rangesIn(base, metadata.slice(0, at) + character + metadata.slice(at + 1))).toEqual(IGNORED);
        expect(rangesIn(base, metadata.slice(0, Math.max(1, at)))).toEqual(IGNORED);
      }),
      RUNS,
    );
  });

  test('when it was written for another offset', () => {
    fc.assert(
      fc.property(maps, fc.integer({ min: 1, max: 1000 }), ({ base, finished }, shift) => {
        const ignored = `it was written for offset ${base}`;
        expect(rangesIn(base + shift, mapOf(base, finished, 4096))).toEqual({ ignored });
      }),
      RUNS,
    );
  });

  test('when another client wrote it', () => {
    const foreign = fc.oneof(fc.string({ minLength: 1, unit: 'binary' }), fc.json(), fc.base64String({ minLength: 4 }));
    fc.assert(
      fc.property(foreign, (metadata) => {
        expect(rangesIn(0, metadata)).toEqual({ ignored: 'another client wrote it' });
      }),
      RUNS,
    );
  });

  test('when it is of a later version', () => {
    expect(rangesIn(5, signed('kl4:5:rBB'))).toEqual({ ignored: expect.stringContaining('format version 4') });
  });

  test.each([
    ['a gap with no run', 'rBBB'],
    ['a number that does not end', 'rBBg'],
    ['an offset too large to be exact', `rB${'_'.repeat(12)}B`],
    ['a parked key that does not end', 'KAAAAAAAAAA'],
    ['more than Kafka can carry', `b${'q'.repeat(40_000)}`],
  ])('when its checksum is right, but it holds %s', (_, body) => {
    expect(rangesIn(5, signed(`kl3:5:${body}`))).toEqual({ ignored: 'it is damaged' });
  });

  test('when it reaches beyond the end of the log', () => {
    const commit = checkpointOf({ offset: 5, leaderEpoch: 0, metadata: mapOf(5, [[6, 20]]) }, NO_ORIGIN.log, 'key');
    const startWith = (end: number) => chooseStart(commit, undefined, { start: 0, end, readable: end }, 'earliest');
    expect(startWith(20)).toMatchObject({ offset: 5, finished: [[6, 20]], ignored: undefined });
    expect(startWith(19)).toMatchObject({ offset: 5, finished: [], ...IGNORED });
  });
});

describe('format version 1 still opens', () => {
  const stored: { about: string; base: number; metadata: string; finished: Range[] }[] = JSON.parse(
    readFileSync(new URL('../../fixtures/gap-maps-v1.json', import.meta.url), 'utf8'),
  );

  test.each(stored)('$about', ({ base, metadata, finished }) => {
    expect(rangesIn(base, metadata)).toEqual(finished);
  });
});

test.each([
  ['no map', []],
  ['runs', [[43, 100_000]]],
  ['bits', [43, 45, 47].map((from) => [from, from + 1])],
])('padding changes the length of %s, and not its meaning', (_, finished) => {
  const padded = padGapMap(42, mapOf(42, finished, 4096), 512);
  expect(padded).toHaveLength(512);
  expect(rangesIn(42, padded)).toEqual(finished);
});
