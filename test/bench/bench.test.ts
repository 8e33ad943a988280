import { describe, expect, test } from 'vitest';
import { addRecord, checkHandled } from '../../bench/checksum.js';
import { recordsOf } from '../../bench/records.js';
import { summarise } from '../../bench/results.js';
import { ROWS } from '../../bench/rows.js';
import { percentile, spreadOf } from '../../bench/statistics.js';
import { judge } from '../../bench/targets.js';

const shapeOf = (row) => ROWS.find(({ name }) => name === row).topic;

describe('statistics', () => {
  test('the median is the middle value in numeric order, or the mean of the middle two', () => {
    expect(spreadOf([100, 9, 20])).toEqual({ median: 20, min: 9, max: 100 });
    expect(spreadOf([4, 1, 2, 30])).toEqual({ median: 3, min: 1, max: 30 });
  });

  test('a percentile is a value that was seen, and the 99th of a few is the highest', () => {
    const values = Array.from({ length: 200 }, (_, i) => 200 - i);
    expect([percentile(values, 50), percentile(values, 99)]).toEqual([100, 198]);
    expect(percentile([3, 10, 2], 99)).toBe(10);
    expect(() => percentile([], 99)).toThrow('no values');
  });
});

describe('targets', () => {
  const rounds = (row, contender, metric, ...values) =>
    values.map((value, i) => ({ row, contender, round: i + 1, figures: { [metric]: value } }));
  const speed = (row, contender, ...values) => rounds(row, contender, 'recordsPerSecond', ...values);
  const verdicts = (row, ...runs) => judge(summarise(runs.flat())).filter((verdict) => verdict.row === row);

  test("Keylane's median is held against the fastest Node peer's, and neither a limit nor Java is one", () => {
    expect(
      verdicts(
        'empty',
        speed('empty', 'keylane', 900, 5000, 100),
        speed('empty', 'node-rdkafka', 300),
        speed('empty', 'kafkajs', 450),
        speed('empty', 'drain', 1000),
        speed('empty', 'embedded', 1350),
        speed('empty', 'batch', 950),
        speed('empty', 'java', 1200),
        speed('empty', 'franz-go', 4000),
      ),
    ).toMatchObject([
      { wanted: 100, measured: 75, outcome: 'missed' },
      { wanted: 4, measured: 2, against: 'KafkaJS', outcome: 'missed' },
      { wanted: 3, measured: 3, outcome: 'met' },
      { wanted: 90, measured: 95, outcome: 'met' },
      { wanted: 2, measured: 3, against: 'KafkaJS', outcome: 'met' },
    ]);
  });

  test('the hot key allows ten times its own speed', () => {
    expect(verdicts('hot', speed('hot', 'keylane', 4000), speed('hot', 'bare', 500))).toMatchObject([
      { measured: 80, outcome: 'missed' },
    ]);
  });

  test('latency is held against the quickest peer', () => {
    const p99 = (contender, value) => rounds('steady', contender, 'latencyP99Ms', value);
    expect(verdicts('steady', p99('keylane', 6), p99('kafkajs', 9), p99('platformatic', 2))).toMatchObject([
      { outcome: 'not measured' },
      { measured: 300, against: 'Platformatic', outcome: 'missed' },
      { outcome: 'not measured' },
    ]);
  });

  test('speed and memory of a larger backlog are judged apart', () => {
    const run = (row, recordsPerSecond, peakMiB) => ({
      row,
      contender: 'keylane',
      round: 1,
      figures: { recordsPerSecond, peakMiB },
    });
    expect(verdicts('backlog-10x', run('backlog', 100, 200), run('backlog-10x', 85, 250))).toMatchObject([
      { measured: 85, outcome: 'met' },
      { measured: 125, outcome: 'missed' },
    ]);
  });

  test('no target is met when nothing was measured', () => {
    expect(new Set(judge([]).map(({ outcome }) => outcome))).toEqual(new Set(['not measured']));
  });

  test.each(['keylane', 'kafkajs'])('a refused round of %s leaves the target unmeasured', (contender) => {
    const good = [speed('json', 'keylane', 900), speed('json', 'kafkajs', 200), speed('json', 'platformatic', 100)];
    const refused = { row: 'json', contender, round: 2, refused: 'it handled 9 records of 10' };
    expect(verdicts('json', ...good)).toMatchObject([{ outcome: 'met' }]);
    expect(verdicts('json', ...good, refused)).toMatchObject([{ outcome: 'not measured' }]);
  });
});

describe('the check of a run', () => {
  const shape = { ...shapeOf('empty'), partitions: 2 };
  const ranges = [0, 1].map(() => ({ from: 0, to: 10 }));
  const records = [...recordsOf('topic', shape, 10)].map((record, i) => ({ ...record, offset: i % 10 }));
  const tallyOf = (some) => ({
    count: some.length,
    checksum: some.reduce((sum, r) => addRecord(sum, r.partition, r.offset, r.key, r.value), 0),
  });
  const check = (...threads) => checkHandled(threads.map(tallyOf), ranges, shape.valueBytes);

  test('it accepts every record once, in any order and on any thread', () => {
    expect(() => check(records.slice(7).reverse(), records.slice(0, 7))).not.toThrow();
  });

  test('it refuses a run with a missing record', () => {
    expect(() => check(records.slice(1))).toThrow('it handled 19 records of 20');
  });

  test('it refuses a run in which repeats make up for missing records', () => {
    expect(() => check(records.with(3, records[4]).with(5, records[4]))).toThrow('the checksum differs');
  });

  test('it refuses a run that was given a cut value', () => {
    const cut = { ...records[0], value: records[0].value.subarray(1) };
    expect(() => check(records.with(0, cut))).toThrow('the checksum differs');
  });
});

describe('seeded records', () => {
  test('values are JSON of the stated size', () => {
    for (const { value } of recordsOf('topic', shapeOf('json'), 10)) {
      expect(value.length).toBe(1024);
      expect(JSON.parse(value.toString()).items.length).toBeGreaterThan(5);
    }
  });

  test('the hot key has a tenth of the records', () => {
    const counts = new Map();
    for (const { key } of recordsOf('topic', shapeOf('hot'), 100)) {
      counts.set(key.toString(), (counts.get(key.toString()) ?? 0) + 1);
    }
    expect(Math.max(...counts.values())).toBe(120);
  });
});
