import { appendFileSync, cpSync, mkdtempSync, readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { startBroker, stopBroker } from '../../../scripts/lib/broker.mjs';
import {
  brief,
  commitFromOutside,
  finishedBy,
  holding,
  HOLDING_ENV,
  logged,
  PROTOCOL_ENV,
  range,
  verdict,
  working,
} from '../../support/ownership.js';
import { noFaults, scenario, until } from '../../support/scenario.js';

const LIMIT = 'offset.metadata.max.bytes';
const dir = mkdtempSync(join(tmpdir(), 'keylane-broker-'));
afterAll(() => stopBroker(dir), 60_000);

let limitInForce;

/** This file's broker. It is restarted only if it runs with another metadata limit. */
async function brokerWith(limitBytes) {
  if (limitInForce !== undefined && limitInForce !== limitBytes) {
    await stopBroker(dir, { keepData: true });
    appendFileSync(join(dir, 'server.properties'), `${LIMIT}=${limitBytes}\n`);
  }
  limitInForce = limitBytes;
  return startBroker(dir, () => ({ [LIMIT]: limitBytes }));
}

test('absurdly long metadata gets one short warning, and a replay from the plain offset', async () => {
  const s = await scenario({ servers: await brokerWith(32_000) });
  await s.produce(20);
  await commitFromOutside(s, [{ partition: 0, offset: 5, metadata: `kl1:5:r${'_'.repeat(31_000)}:00000000` }]);
  const worker = s.worker();
  await s.caughtUp();
  expect(worker.events('gap-map-ignored')).toHaveLength(1);
  expect(worker.output.filter((line) => line.length > 1000)).toEqual([]);
  expect(await s.faults([{ ...s.partitions[0], offsets: range(5, 20) }])).toEqual(noFaults());
  expect(finishedBy(s, worker)).toEqual(range(5, 20));
});

test('through a restart of the broker under load, metrics answer, nothing is lost and the newest offset lands', async () => {
  const s = await scenario({ partitions: 4, servers: await brokerWith(32_000) });
  const members = [1, 2].map(() => s.worker({ handle: brief, env: PROTOCOL_ENV.cooperative }));
  const traffic = s.traffic(100);
  await working(s, ...members);

  await stopBroker(dir, { keepData: true });
  for (const worker of members) {
    await logged(worker, 'kafka-problem', { cause: 'unreachable' });
    expect((await worker.scrape()).sum('keylane_records_total')).toBeGreaterThan(0);
    expect((await worker.get('/livez')).status).toBe(200);
  }
  // The next test's limit, which saves it a restart.
  await brokerWith(100);
  await working(s, ...members);

  // An outage longer than the session is a loss, and a loss repeats what was not committed.
  const faults = await verdict(s, traffic);
  expect(s.events('lost').length > 0 ? { ...faults, repeated: [] } : faults).toEqual(noFaults());
});

test('with a small metadata limit, commits go on with a shorter map, and nothing is lost', async () => {
  const s = await scenario({ servers: await brokerWith(100) });
  await s.produce(5000, { keys: 5000 });
  const first = s.worker({ env: HOLDING_ENV, handle: holding, args: { every: 10, from: 100 } });
  await until('a map that fits', async () => first.events('gap-map-limit').at(-1)?.bytes <= 100);
  expect(await first.stop()).toBe(0);
  expect(await s.commits()).toMatchObject([{ offset: 100, metadata: expect.stringMatching(/^kl3:100:.*:[rb]/) }]);

  const second = s.worker();
  expect({ ...(await verdict(s)), repeated: [] }).toEqual(noFaults());
  expect(finishedBy(s, second).slice(0, 3)).toEqual([100, 110, 120]);
});

test("a copy of a running broker's folder starts with ports and data of its own", async () => {
  const original = await brokerWith(100);
  const copy = mkdtempSync(join(tmpdir(), 'keylane-broker-'));
  onTestFinished(() => stopBroker(copy));
  for (const name of ['address', 'pid', 'server.properties']) cpSync(join(dir, name), join(copy, name));
  expect(await startBroker(copy)).not.toBe(original);
  expect(readFileSync(join(copy, 'server.properties'), 'utf8')).not.toContain(dir);
});
