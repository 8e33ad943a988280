import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import type { Failure } from '../../../src/protocol/messages.js';
import { SchedulerRig } from '../../support/scheduler-rig.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');
const MIB = 2 ** 20;

/** As large as a thread sends them. The clone makes each text a string of its own, as crossing threads does. */
function large(record: number, kind: Failure['kind'] = 'error'): Failure {
  const text = (length: number) => `record ${record} `.padEnd(length, 'é€');
  return structuredClone({ kind, name: 'TypeError', message: text(8192), stack: text(32_768) });
}

function heapBytes() {
  collectGarbage();
  return process.memoryUsage().heapUsed;
}

test.each([
  ['wait for a retry', { maxAttempts: undefined }],
  ['wait to be dead-lettered', { maxAttempts: 1 }],
])('thousands of records that %s keep a bounded amount of their errors', (_, settings) => {
  const rig = new SchedulerRig({ ...settings, outageDetection: false, retryBackoffMs: 30_000 });
  let failed = 0;
  rig.handle = (record) => ({ ms: 1, end: () => large(record) });
  rig.onEvent = (event) => void (event.type === 'record-failed' && event.failure.stack?.length === 32_768 && failed++);
  rig.add(10_000);
  const before = heapBytes();
  expect(rig.run(10_000, () => failed === 10_000)).toBe(true);
  expect((heapBytes() - before) / MIB).toBeLessThan(32);
  expect(rig.failures.failureOf(9999)?.failure.name).toBe('TypeError');
});

test('in a flood of large errors, dead letters lose their stack before their message, and are whole again after it', () => {
  const rig = new SchedulerRig({ maxAttempts: 1, outageDetection: false, retryBackoffMs: 30_000 });
  rig.handle = (record) => ({ ms: 1, end: () => large(record) });
  for (const count of [10_000, 1]) {
    rig.add(count);
    rig.run(60_000, () => rig.unfinished === 0);
  }
  const failures = new Map(rig.deadLetters.map(({ id, failure }) => [id, failure]));
  expect(failures.get(0)).toEqual(large(0));
  expect(failures.get(2000)).toEqual({ kind: 'error', name: 'TypeError', message: large(2000).message.slice(0, 1024) });
  expect(failures.get(9999)).toMatchObject({ name: 'TypeError', message: expect.stringContaining('was not kept') });
  expect(failures.get(10_000)).toEqual(large(10_000));
});
