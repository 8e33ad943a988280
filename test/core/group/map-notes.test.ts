import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { takenOver } from '../../../src/core/group/deaths.js';
import { decodeGapMap, encodeGapMap, rateNoteOf } from '../../../src/core/group/gap-map.js';
import { checksum } from '../../../src/core/group/map-digits.js';
import { DELAY_NOTE_BYTES, RATE_NOTE_BYTES } from '../../../src/core/group/timing-notes.js';
import { NO_ORIGIN } from '../../support/gap-maps.js';

const BASE = 42;
const PROGRESS = { position: BASE, finished: [[43, 50]], parked: [] };
const EPOCH_MS = 1_800_000_000_000;

const write = (notes, limit = 4096, progress = PROGRESS) =>
  encodeGapMap(BASE, progress, NO_ORIGIN, 'key', limit, notes);
const read = (metadata) => decodeGapMap(BASE, metadata, 'key');
const fieldOf = (metadata, tag) =>
  metadata
    .split(':')
    .slice(2, -1)
    .find((field) => field.startsWith(tag));

/** A sound map, but for this field. */
function withField(field) {
  const text = `${write({}).slice(0, -9)}:${field}`;
  return `${text}:${checksum(text)}`;
}

const anyOffset = fc.integer({ min: BASE, max: BASE + 2 ** 30 });
const anyFailures = fc.uniqueArray(
  fc.record({
    offset: anyOffset,
    stamp: fc.nat(4095),
    sinceMs: fc.nat(10_000_000).map((seconds) => EPOCH_MS + 1000 * seconds),
    attempts: fc.nat(1023),
    innocent: fc.boolean(),
  }),
  { selector: ({ offset }) => offset, minLength: 1, maxLength: 100, size: 'max' },
);
const anyDeaths = fc.record({
  open: fc.boolean(),
  count: fc.nat(1023),
  fence: anyOffset,
  lifeMs: fc.nat(1023).map((seconds) => 1000 * seconds),
  suspect: fc.option(
    fc.record({ offset: anyOffset, crashes: fc.nat(1023), state: fc.constantFrom('held', 'running', 'waiting') }),
    { nil: undefined },
  ),
});
const inOrder = (failures) => failures.toSorted((a, b) => a.offset - b.offset);

describe('failing records', () => {
  const FAILURES = [
    { offset: 42, stamp: 65, sinceMs: EPOCH_MS + 5000, attempts: 7, innocent: false },
    { offset: 1000, stamp: 4095, sinceMs: EPOCH_MS, attempts: 0, innocent: true },
  ];
  const FIELD = 'fgw0z01BBBAFO__-dAB';

  test('the stored form is pinned', () => {
    expect(fieldOf(write({ failures: FAILURES }), 'f')).toBe(FIELD);
    expect(read(withField(FIELD)).failures).toEqual(FAILURES);
  });

  test('they come back as written, in the order of their offsets', () => {
    const property = fc.property(anyFailures, (failures) => {
      expect(read(write({ failures }))).toEqual({ ...PROGRESS, origin: NO_ORIGIN, failures: inOrder(failures) });
    });
    fc.assert(property, { seed: 1 });
  });

  test('a time is rounded up, attempts are capped, and a record below the commit is left out', () => {
    const [failure] = FAILURES;
    const failures = [
      { ...failure, offset: BASE - 1 },
      { ...failure, sinceMs: EPOCH_MS + 1, attempts: 5000 },
    ];
    expect(read(write({ failures })).failures).toEqual([{ ...failure, sinceMs: EPOCH_MS + 1000, attempts: 1023 }]);
  });

  test.each([
    ['ends inside an entry', FIELD.slice(0, -1)],
    ['ends inside a stamp', `${FIELD}A`],
    ['has more attempts than can be written', `${FIELD.slice(0, -1)}___B`],
    ['has an endless number', `f${'_'.repeat(40)}BAAAAA`],
  ])('a field that %s is dropped, and the progress stays', (_, field) => {
    expect(read(withField(field))).toEqual({ ...PROGRESS, origin: NO_ORIGIN });
  });
});

describe('unclean ends', () => {
  const suspect = { offset: 45, crashes: 1, state: 'running' };
  const DEATHS = { open: true, count: 2, fence: 1000, lifeMs: 4000, suspect };
  const FIELD = 'uFC-dEDB';

  test('the stored form is pinned', () => {
    expect(fieldOf(write({ deaths: DEATHS }), 'u')).toBe(FIELD);
    expect(read(withField(FIELD)).deaths).toEqual(DEATHS);
  });

  test('they come back as written', () => {
    const property = fc.property(anyDeaths, (deaths) => {
      expect(read(write({ deaths }))).toEqual({ ...PROGRESS, origin: NO_ORIGIN, deaths });
    });
    fc.assert(property, { seed: 1 });
  });

  test('counts are capped, and a suspect that the commit has passed is left out', () => {
    const deaths = { open: false, count: 5000, fence: 0, lifeMs: 1e9, suspect: { ...suspect, offset: BASE - 1 } };
    expect(read(write({ deaths })).deaths).toEqual({ open: false, count: 1023, fence: BASE, lifeMs: 1_023_000 });
  });

  test.each([
    ['is empty', 'u'],
    ['ends inside a number', 'uFC-'],
    ['ends inside its suspect', FIELD.slice(0, -1)],
    ['has an endless number', `uB${'_'.repeat(40)}BAA`],
  ])('a field that %s is dropped, and the progress stays', (_, field) => {
    expect(read(withField(field))).toEqual({ ...PROGRESS, origin: NO_ORIGIN });
  });

  const last = (open, count, state, crashes) => ({
    ...DEATHS,
    open,
    count,
    suspect: state && { offset: 45, crashes, state },
  });

  test('a clean hand-over with no history leaves the next owner nothing to do', () => {
    expect(takenOver(last(false, 0))).toBeUndefined();
    expect(takenOver(last(false, 0, 'running', 0))).toBeUndefined();
  });

  test.each([
    ['a death is counted', last(true, 0), 1, undefined, false],
    ['a clean hand-over keeps the count', last(false, 2), 2, undefined, undefined],
    ['a record that ran alone is charged', last(true, 2, 'running', 0), 3, 1, true],
    ['it is charged again', last(true, 3, 'running', 1), 4, 2, true],
    ['it is not charged for a clean hand-over', last(false, 0, 'running', 2), 0, 2, undefined],
    ['it is not charged while it is held', last(true, 0, 'held', 2), 1, 2, false],
    ['a death while nothing ran clears it', last(true, 3, 'waiting', 2), 4, undefined, false],
    ['a clean hand-over while nothing ran does not', last(false, 3, 'waiting', 2), 3, 2, undefined],
  ])('for the next owner, %s', (_, deaths, count, crashes, suspectRan) => {
    const held = crashes && { offset: 45, crashes, state: 'held' };
    expect(takenOver(deaths)).toEqual({ ...deaths, count, suspect: held, suspectRan });
  });
});

test('whatever the limit, a map keeps to it, and failing records make way from the top before any progress', () => {
  const property = fc.property(anyFailures, anyDeaths, fc.nat(400), fc.nat(1200), (failures, deaths, gaps, limit) => {
    const finished = Array.from({ length: gaps }, (_, i) => [BASE + 1 + 3 * i, BASE + 3 + 3 * i]);
    const progress = { ...PROGRESS, finished };
    const metadata = write({ failures, deaths }, limit, progress);
    expect(metadata.length).toBeLessThanOrEqual(limit);
    const { failures: kept = [], ...rest } = read(metadata);
    expect(kept).toEqual(inOrder(failures).slice(0, kept.length));
    expect(rest).toEqual(read(write({ deaths }, limit, progress)));
    expect(rest.ignored).toBeUndefined();
    expect(rest.deaths).toEqual(limit >= 512 ? deaths : undefined);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

describe('a delay and a share of a limit', () => {
  const delay = { delayMs: 30_000, sighting: { below: 100, atMs: EPOCH_MS, leaderEpoch: 2 } };
  const rate = { holds: 0.25, wants: 1, beat: 31 };

  test('are stored as the specification says', () => {
    const metadata = write({ delay, rate });
    expect([fieldOf(metadata, 'd'), fieldOf(metadata, 't')]).toEqual(['dwpd6Bgg04lss0BD', 'twk0Hgywef']);
    expect([read(metadata).delay, rateNoteOf(metadata)]).toEqual([delay, rate]);
  });

  test('fit in the room that is kept for them', () => {
    const longest = {
      delayMs: 366 * 86_400_000,
      sighting: { below: BASE + 2 ** 35 - 1, atMs: 2 * EPOCH_MS, leaderEpoch: 1e6 },
    };
    expect(write({ delay: longest }).length - write({}).length).toBeLessThanOrEqual(DELAY_NOTE_BYTES);
    expect(write({ rate: { ...rate, holds: 1 } }).length - write({}).length).toBeLessThanOrEqual(RATE_NOTE_BYTES);
  });

  test('make way before any progress is cut', () => {
    expect(write({ delay, rate }, write({}).length + 5)).toBe(write({}));
  });

  test('count for nothing when they are damaged', () => {
    expect([withField('t____'), write({ rate }).replace(':t', ':tA'), ''].map(rateNoteOf)).toEqual(
      Array(3).fill(undefined),
    );
    expect(read(withField('d__'))).toEqual(read(write({})));
  });
});
