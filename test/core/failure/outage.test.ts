import { expect, test } from 'vitest';
import type { PlacedRoute, Ports } from '../../../src/core/common/index.js';
import { Timers } from '../../../src/core/common/timers.js';
import { Failures } from '../../../src/core/failure/failures.js';
import { Outage } from '../../../src/core/failure/outage.js';
import { OffsetLinks } from '../../../src/core/group/offset-tracker.js';
import { Partition } from '../../../src/core/group/partition.js';
import { TopicStats } from '../../../src/core/group/topic-stats.js';
import { RecordBuffer } from '../../../src/core/records/record-buffer.js';
import { Dispatcher } from '../../../src/core/lanes/index.js';
import { Scheduler } from '../../../src/core/schedule/index.js';
import { createCallTable } from '../../../src/protocol/call-table.js';
import { createRecordColumns } from '../../../src/protocol/record-columns.js';

test('when a thread dies before it starts the probe of an outage, the next probe waits only for its backoff', () => {
  let nowMs = 0;
  let probes = 0;
  const limits = { threads: 1, concurrency: 1, handlerTimeoutMs: 0, retryBackoffMs: 100, retryBackoffMaxMs: 100 };
  const settings = { ...limits, ordering: 'key', outageDetection: true } as PlacedRoute;
  const ports = {
    threads: { send: () => probes++ },
    emit: () => undefined,
    nowMs: () => nowMs,
    random: () => 0,
  } as unknown as Ports;
  const buffer = new RecordBuffer();
  const timers = new Timers(() => nowMs);
  const dispatcher = new Dispatcher(buffer, settings, timers);
  const failures = new Failures(settings, ports, timers, buffer, dispatcher);
  const scheduler = new Scheduler(settings, ports, buffer, dispatcher, failures);
  const partition = new Partition({ topic: 't', partition: 0, id: 0 }, 1, new OffsetLinks(), new TopicStats());
  const runFor = (ms: number) => {
    for (const endMs = nowMs + ms; nowMs < endMs; nowMs += 10) {
      scheduler.collect(nowMs);
      scheduler.dispatch([partition], Infinity, 4096);
    }
  };
  partition.moveTo('active');
  partition.tracker.start(0, 0, []);
  buffer.take(partition, createRecordColumns(1), 1);
  failures.outage.begin(nowMs);
  scheduler.threadUp(0, createCallTable(4));
  runFor(200);
  expect([failures.outage.active, probes]).toEqual([true, 1]);

  scheduler.threadDown(0, { kind: 'error', name: 'ThreadDied', message: 'it exited' });
  scheduler.threadUp(0, createCallTable(4));
  runFor(200);
  expect(probes).toBe(2);

  // With its only partition gone, nothing is left that could end the outage by working.
  partition.moveTo('draining');
  scheduler.stop([partition]);
  partition.moveTo('gone');
  scheduler.discard(partition);
  expect(failures.outage.active).toBe(false);
});

test('a probe that is so slow that another has followed it still ends the outage', () => {
  const settings = { outageDetection: true, retryBackoffMs: 100, retryBackoffMaxMs: 100 } as PlacedRoute;
  const outage = new Outage(settings, () => 0);
  outage.begin(0);
  const sent: number[] = [];
  for (const nowMs of [1000, 2000, 40_000]) outage.probe(nowMs, () => 100 + sent.push(nowMs));
  expect(sent).toEqual([1000, 40_000]);
  expect([outage.succeeded(1), outage.succeeded(101), outage.active]).toEqual([false, true, false]);
});
