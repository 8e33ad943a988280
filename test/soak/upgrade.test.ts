// A rolling deploy from the last release, which knows only version 1 of the gap map, and back.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { holding, HOLDING_ENV, logged, PROTOCOL_ENV } from '../support/ownership.js';
import { mixedFaults, produceMixed, SMALL, sticking, untilFinished, untilParked } from '../support/parking.js';
import { noFaults, scenario, until } from '../support/scenario.js';

const RELEASE = 'ea17229';
const folder = mkdtempSync(join(tmpdir(), 'keylane-release-'));
const program = join(folder, 'dist/src/cli/main.js');

beforeAll(() => {
  const env = { npm_config_nodedir: dirname(dirname(process.execPath)), ...process.env };
  const run = (command, ...args) => execFileSync(command, args, { cwd: folder, env });
  run('git', '-C', root, 'archive', '--output', join(folder, 'source.tar'), RELEASE);
  run('tar', 'xf', 'source.tar');
  run('npm', 'run', 'setup');
}, 1_200_000);
afterAll(() => rmSync(folder, { recursive: true }));

/** Starts the next member, and stops the last once the next has joined. */
async function roll(s, last, options) {
  const next = s.worker(options);
  await until('the next member to join', () => next.events('ownership').length > 0);
  expect(await last.stop()).toBe(0);
  await s.settled(next);
  return next;
}

test('with no key parked, a deploy and its rollback repeat nothing', async () => {
  const s = await scenario({ partitions: 2 });
  const options = { env: { ...PROTOCOL_ENV.cooperative, ...HOLDING_ENV }, handle: holding, args: { every: 100 } };
  const produce = () => s.produce(2000, { keys: 1e6, make: (i) => ({ partition: i % 2 }) });
  let member = s.worker({ ...options, program });
  for (const [round, next] of [options, { ...options, program }].entries()) {
    await produce();
    await untilFinished(s, 1980 * (round + 1));
    member = await roll(s, member, next);
  }
  await roll(s, member, { env: options.env, program });
  await s.caughtUp();
  expect(s.workers.flatMap((worker) => worker.events('gap-map-ignored'))).toEqual([]);
  expect(await s.faults()).toEqual(noFaults());
});

test('with keys parked, a deploy repeats nothing, and its rollback loses nothing and keeps every order', async () => {
  const s = await scenario();
  await produceMixed(s, 10_000, 3);
  const options = { env: { ...PROTOCOL_ENV.cooperative, ...SMALL }, handle: sticking };
  const old = s.worker({ ...options, program });
  await until('the old release to be held', async () => (await old.scrape()).sum('keylane_paused_partitions') === 1);
  const present = await roll(s, old, options);
  await untilParked(s, 3, ({ position }) => position === 10_000);
  expect(s.events('finish')).toHaveLength(5000);

  const back = await roll(s, present, { ...options, program });
  expect((await logged(back, 'gap-map-ignored')).msg).toContain('format version 2');
  s.open('heal');
  await s.caughtUp();
  expect({ ...(await mixedFaults(s, 3)), repeated: [] }).toEqual(noFaults());
});
