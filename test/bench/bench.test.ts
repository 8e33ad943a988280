import { describe, expect, test } from 'vitest';
import { addHeader, addRecord, checkHandled } from '../../bench/checksum.js';
import { contentsOf, recordsOf } from '../../bench/records.js';
import { summarise } from '../../bench/results.js';
import { CLIENTS, READ_HEADER, recordsPerPartition, ROWS } from '../../bench/rows.js';
import { percentile, spreadOf } from '../../bench/statistics.js';
import { judge } from '../../bench/targets.js';
import { decodeHeaders } from '../../src/protocol/headers.js';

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
  const peers = (recordsPerSecond) =>
    CLIENTS.filter((name) => name !== 'confluent').flatMap((name) => speed('empty', name, recordsPerSecond[name] ?? 1));
  const againstPeers = (...runs) => verdicts('empty', speed('empty', 'keylane', 900), ...runs)[1];

  test("Keylane's median is held against the fastest Node peer's, and neither a limit nor Java is one", () => {
    const keylane = speed('empty', 'keylane', 900, 5000, 100).map((run, i) => ({
      ...run,
      figures: { ...run.figures, mainThreadMicrosPerRecord: [0.16, 0.1, 0.2][i] },
    }));
    expect(
      verdicts(
        'empty',
        keylane,
        peers({ kafkajs: 300, crab: 450 }),
        speed('empty', 'drain', 1000),
        speed('empty', 'embedded', 1200),
        speed('empty', 'batch', 891),
        speed('empty', 'java', 1200),
        speed('empty', 'franz-go', 4000),
      ),
    ).toMatchObject([
      { wanted: 100, measured: 75, outcome: 'missed' },
      { wanted: 1, measured: 2, against: 'kafka-crab-js', outcome: 'met' },
      { wanted: 0.15, measured: 0.16, outcome: 'missed' },
      { wanted: 100, measured: 99, outcome: 'missed' },
      { wanted: 4, measured: 4, outcome: 'met' },
    ]);
  });

  test('level with a Node peer is not ahead of it', () => {
    expect(againstPeers(peers({}), speed('empty', 'confluent', 900))).toMatchObject({ measured: 1, outcome: 'missed' });
  });

  test('Keylane is not ahead of every Node peer while one has not run', () => {
    expect(againstPeers(peers({}).filter(({ contender }) => contender !== 'crab')).outcome).toBe('not measured');
  });

  test.each(['keylane', 'kafkajs'])('a refused round of %s leaves the target unmeasured', (contender) => {
    const refused = { row: 'empty', contender, round: 2, refused: 'it handled 9 records of 10' };
    expect(againstPeers(peers({})).outcome).toBe('met');
    expect(againstPeers(peers({}), refused).outcome).toBe('not measured');
  });

  test("records as services send them are held against Java's loop on the same row", () => {
    const runs = [speed('typical', 'keylane', 500), speed('typical', 'java', 500), speed('empty', 'java', 900)];
    expect(verdicts('typical', ...runs)).toMatchObject([{ measured: 100, outcome: 'met' }]);
  });

  const run = (row, contender, figures) => ({ row, contender, round: 1, figures });

  test('at a steady rate, CPU and median latency are held against node-rdkafka alone', () => {
    expect(
      verdicts(
        'steady',
        run('steady', 'keylane', { cpuPercent: 30, latencyP50Ms: 3 }),
        run('steady', 'node-rdkafka', { cpuPercent: 40, latencyP50Ms: 2 }),
        run('steady', 'kafkajs', { cpuPercent: 10, latencyP50Ms: 40 }),
      ),
    ).toMatchObject([
      { measured: 75, outcome: 'met' },
      { measured: 150, outcome: 'missed' },
    ]);
  });

  test('a row may be 5% worse than the other checkout, in speed and in memory apart', () => {
    const outcomes = (row, figures) =>
      verdicts(
        row,
        run(row, 'keylane', figures),
        run(row, 'other', { recordsPerSecond: 100, latencyP50Ms: 100, peakMiB: 100 }),
      ).map(({ outcome }) => outcome);
    expect(outcomes('json', { recordsPerSecond: 95, peakMiB: 106 })).toEqual(['met', 'missed']);
    expect(outcomes('json', { recordsPerSecond: 94, peakMiB: 105 })).toEqual(['missed', 'met']);
    expect(outcomes('trickle', { latencyP50Ms: 106, peakMiB: 50 })).toEqual(['missed', 'met']);
    expect(outcomes('stalled-64', { peakMiB: 106 })).toEqual(['missed']);
  });

  test('every row has a target once the other checkout has run', () => {
    const judged = judge(summarise(ROWS.map(({ name }) => run(name, 'other', {})))).map(({ row }) => row);
    expect(new Set(judged)).toEqual(new Set(ROWS.map(({ name }) => name)));
  });

  test('no target is met when nothing was measured', () => {
    expect(new Set(judge([]).map(({ outcome }) => outcome))).toEqual(new Set(['not measured']));
  });
});

test("Java's loop reads as many records as Keylane, and no contender reads more than is seeded", () => {
  for (const row of ROWS) {
    const seeded = recordsPerPartition(row, 'keylane', 1);
    expect(recordsPerPartition(row, 'java', 1)).toBe(seeded);
    for (const name of row.beside) expect(recordsPerPartition(row, name, 1)).toBeLessThanOrEqual(seeded);
  }
});

describe('the check of a run', () => {
  const shape = { ...shapeOf('empty'), partitions: 2 };
  const ranges = [0, 1].map(() => ({ from: 0, to: 10 }));
  const records = [...recordsOf('topic', shape, 10)].map((record, i) => ({ ...record, offset: i % 10 }));
  const tallyOf = (some) => ({
    count: some.length,
    checksum: some.reduce((sum, r) => addRecord(sum, r.partition, r.offset, r.key, r.value), 0),
  });
  const check = (...threads) => checkHandled(threads.map(tallyOf), ranges, contentsOf(shape));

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

describe('records as services send them', () => {
  const shape = { ...shapeOf('typical'), partitions: 2, keys: 10_000 };
  const ends = [0, 0];
  const records = [...recordsOf('topic', shape, 5000)].map((record) => ({
    ...record,
    offset: ends[record.partition]++,
    headers: decodeHeaders(record.headerBlock),
  }));

  test('have four headers, and JSON of uneven sizes', () => {
    for (const { headers, value } of records) {
      expect(headers).toHaveLength(4);
      expect(JSON.parse(value.toString())).toHaveProperty('items');
    }
    const sizes = records.map(({ value }) => value.length);
    expect(percentile(sizes, 99)).toBeGreaterThan(10 * percentile(sizes, 50));
  });

  test('have keys of uneven length and traffic, each on one partition', () => {
    const partitions = new Map();
    for (const { key, partition } of records) {
      partitions.set(key.toString(), [...(partitions.get(key.toString()) ?? []), partition]);
    }
    const counts = [...partitions.values()].map((seen) => seen.length);
    expect(Math.max(...counts)).toBeGreaterThan(100 * percentile(counts, 50));
    expect(new Set(records.map(({ key }) => key.length)).size).toBeGreaterThan(20);
    expect([...partitions.values()].filter((seen) => new Set(seen).size > 1)).toEqual([]);
  });

  test('pass the check only if the right header was read, also from the middle of the topic', () => {
    const ranges = ends.map((to) => ({ from: 3000, to }));
    const read = records.filter(({ offset }) => offset >= 3000);
    const contentAt = contentsOf(shape);
    const check = (name) => {
      const checksum = read.reduce((sum, { partition, offset, key, value, headers }) => {
        const header = headers.find((one) => one.key === name)?.value;
        return addHeader(addRecord(sum, partition, offset, key, value), header);
      }, 0);
      checkHandled([{ count: read.length, checksum }], ranges, contentAt);
    };
    expect(() => check(READ_HEADER)).not.toThrow();
    expect(() => check('content-type')).toThrow('the checksum differs');
    expect(() => check('none')).toThrow('the checksum differs');
  });
});
