import { expect, test } from 'vitest';
import { jsonOf } from '../../support/oncall.js';
import { range, reaches } from '../../support/ownership.js';
import { SMALL, sticking, untilFinished, untilParked } from '../../support/parking.js';
import { deadLetters } from '../../support/read-topic.js';
import { noFaults, scenario, until } from '../../support/scenario.js';

const distinctKeys = (events) => new Set(events.map(({ key }) => key)).size;

test('healthy records finish while more keys hang and fail than there are slots', async () => {
  const s = await scenario({ partitions: 2 });
  const traffic = s.traffic(100);
  s.worker({
    env: { KEYLANE_CONCURRENCY: '16' },
    handle: async ({ key }, { attempt }, { isOpen, gate, sleep }) => {
      if (!key.toString().startsWith('stuck') || isOpen('heal')) return;
      await (attempt === 1 ? sleep(300) : gate('heal'));
      throw new Error('its endpoint timed out');
    },
  });
  await untilFinished(s, 20);
  await s.produce(120, { make: (i) => ({ key: `stuck-${i % 40}` }) });
  await until('every stuck key to fail', () => distinctKeys(s.events('fail')) === 40);
  const held = () => s.events('start', { attempt: 2 }).length;
  await until('their share of the slots to hang', () => held() >= 4);
  await untilFinished(s, s.events('finish').length + 100);
  await traffic.stop();
  await s.produce(500);
  await untilFinished(s, (await s.ends()).reduce((a, b) => a + b) - 120);
  expect(held()).toBeLessThan(16);
  expect(s.events('fail')).toHaveLength(40);

  s.open('heal');
  await s.caughtUp();
  expect(await s.faults()).toEqual(noFaults());
});

test('keys that are each stuck on one large record hold up no other', async () => {
  const s = await scenario();
  const value = Buffer.alloc(500_000, 'x');
  await s.produce(2020, { make: (i) => (i % 101 === 0 ? { key: `stuck-${i}`, value } : {}) });
  s.worker({ env: { KEYLANE_BUFFER_BYTES: '8MiB', KEYLANE_RETRY_BACKOFF_MAX: '2s' }, handle: sticking });
  await untilFinished(s, 2000);
  await until('every stuck key to be retried', () => distinctKeys(s.events('fail', { attempt: 2 })) === 20);

  s.open('heal');
  await s.caughtUp();
  expect(s.events('finish')).toHaveLength(2020);
  expect(await s.faults()).toEqual(noFaults());
});

test('partitions that are stuck on large records leave room for a healthy one, and all recover', async () => {
  const s = await scenario({ partitions: 15 });
  const env = { KEYLANE_BUFFER_BYTES: '4MiB', KEYLANE_RETRY_BACKOFF_MAX: '2s' };
  const values = range(1, 9).map((size) => Buffer.alloc(6250 * size, 'x'));
  const fill = (partition, count, keyOf) =>
    s.produce(count, { make: (i) => ({ partition, key: keyOf(i), value: values[i % 8] }) });
  // If nothing succeeded, it would be an outage.
  const traffic = s.traffic(50, { make: () => ({ partition: 14 }) });
  s.worker({ env, handle: sticking });
  await untilFinished(s, 20);
  // Each of these keys has several records in a row, so it is parked, and its first stays in memory.
  for (const partition of range(9, 14)) await fill(partition, 75, (i) => `stuck-${partition}-${Math.floor(i / 3)}`);
  await until('many keys to fail', () => distinctKeys(s.events('fail')) >= 20);
  for (const partition of range(0, 9)) await fill(partition, 20, () => 'stuck');
  await until('the other partitions to be stuck', () => s.events('fail', { key: 'stuck' }).length >= 27);

  await fill(14, 200, (i) => `k${i % 20}`);
  await traffic.stop();
  const healthy = (await s.ends())[14];
  await untilFinished(s, healthy);
  expect(s.events('finish', { partition: 14 })).toHaveLength(healthy);

  s.open('heal');
  await s.caughtUp();
  expect(await s.faults()).toEqual(noFaults());
});

test('a skip dead-letters a failing record that has been taken out of memory', async () => {
  const s = await scenario();
  const dead = await deadLetters(s);
  const valueAt = (offset) => Buffer.alloc(200_000, `${offset},`);
  await s.produce(15, { make: (i) => ({ key: `stuck-${i % 3}`, value: valueAt(i) }) });
  const worker = s.worker({
    env: { ...SMALL, ...dead.env },
    handle: ({ offset }, _, { RetryLaterError }) => {
      if (offset < 3) throw new RetryLaterError('not yet', { delayMs: 600_000 });
    },
  });
  await untilParked(s, 3, ({ position }) => position === 15);
  await reaches(worker, 'keylane_buffered_records', (records) => records === 0);

  expect(await jsonOf(s, `skip ${s.topic}:0:1`)).toMatchObject({ outcome: 'done' });
  const letters = await dead.read();
  expect(letters.map(({ text }) => text['keylane-offset'])).toEqual(['1']);
  expect(letters[0].value.equals(valueAt(1))).toBe(true);
  await untilFinished(s, 4);
  expect(s.events('finish').map(({ offset }) => offset)).toEqual([4, 7, 10, 13]);
});
