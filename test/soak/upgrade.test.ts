// A deploy from the last release, with all that it stores: gaps, parked keys, a pause and claims.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { root } from '../../scripts/lib/shell.mjs';
import { decodeGapMap } from '../../src/core/group/gap-map.js';
import { envOf, jsonOf } from '../support/oncall.js';
import { logged, PROTOCOL_ENV } from '../support/ownership.js';
import { keyAt, SMALL } from '../support/parking.js';
import { startPostgres } from '../support/postgres.js';
import { scenario, until } from '../support/scenario.js';

const RELEASE = 'cd18566';
/** A checkout of it that has been set up saves the build. */
const given = process.env.TEST_RELEASE_FOLDER;
const folder = given ?? mkdtempSync(join(tmpdir(), 'keylane-release-'));
const [PARKED, GAPS, PAUSED] = [0, 1, 2];
const RECORDS = 4000;

beforeAll(() => {
  if (given) return;
  const env = { npm_config_nodedir: dirname(dirname(process.execPath)), ...process.env };
  const run = (command, ...args) => execFileSync(command, args, { cwd: folder, env });
  run('git', '-C', root, 'archive', '--output', join(folder, 'source.tar'), RELEASE);
  run('tar', 'xf', 'source.tar');
  run('npm', 'run', 'setup');
}, 1_200_000);
afterAll(() => given ?? rmSync(folder, { recursive: true }));

/** Appends each record to a table that has no key, so that any repeat or gap shows. */
const handlerOf = (checkout, gate) => `
import { existsSync } from 'node:fs';
import { idempotent } from '${checkout}/dist/src/postgres/index.js';
import pg from '${root}/node_modules/pg/esm/index.mjs';

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, max: 4 });
export default {
  handle: idempotent({ pool }, async ({ key, partition, offset }, { db }) => {
    if (/^(stuck|gap)/.test(key) && !existsSync('${gate}')) throw new Error('its endpoint is down');
    await db.query('INSERT INTO entries (key, partition, "offset") VALUES ($1, $2, $3)', [\`\${key}\`, partition, offset]);
  }),
  teardown: () => pool.end(),
};`;

test.each([
  ['a deploy', false],
  ['a deploy, its rollback and a second deploy', true],
])('through %s, every record has its effect once and in order', async (_, rollsBack) => {
  const postgres = await startPostgres();
  onTestFinished(() => postgres.close());
  const [s, db] = [await scenario({ partitions: 3 }), await postgres.database()];
  await db.rows('CREATE TABLE entries (n serial, key text, partition integer, "offset" integer)');
  const count = async (partition) =>
    (await db.rows('SELECT count(*)::integer FROM entries WHERE partition = $1', [partition]))[0].count;
  const fill = (partition, keyOf) => s.produce(RECORDS, { make: (i) => ({ partition, key: keyOf(i) }) });
  const start = (checkout) => {
    const handler = join(s.dir, `handler-${s.workers.length}.mjs`);
    writeFileSync(handler, handlerOf(checkout, join(s.dir, 'gate-heal')));
    const env = { ...PROTOCOL_ENV.cooperative, ...SMALL, KEYLANE_OUTAGE_DETECTION: 'off' };
    const program = join(checkout, 'dist/src/cli/main.js');
    return s.worker({ program, env: { ...env, KEYLANE_HANDLER: handler, DATABASE_URL: db.url } });
  };
  /** Starts the next member, and stops the last once the next has joined. */
  const roll = async (last, checkout) => {
    const next = start(checkout);
    await logged(next, 'ownership');
    expect(await last.stop()).toBe(0);
    await until('all partitions', async () => (await next.scrape()).values('keylane_lag_records').length === 3);
    return next;
  };
  const maps = async () => (await s.commits()).map(({ offset, metadata }) => decodeGapMap(offset, metadata));
  const untilStuck = () =>
    until('all that is healthy to be committed', async () => {
      const [parked, gaps] = await maps();
      const allParked = parked.parked.length === 3 && parked.position === RECORDS;
      return allParked && gaps.finished.at(-1)?.[1] === RECORDS && gaps.finished.length === 8;
    });

  const old = start(folder);
  await logged(old, 'ownership');
  const pause = [join(folder, 'dist/src/cli/main.js'), 'pause', `${s.topic}:${PAUSED}`];
  execFileSync(process.execPath, pause, { env: envOf(s) });
  await fill(PARKED, (i) => keyAt(i, 3));
  await fill(GAPS, (i) => (i % 500 === 7 ? `gap${i}` : `k${i}`));
  await fill(PAUSED, (i) => `k${i % 50}`);
  await untilStuck();
  expect((await s.commits()).map(({ metadata }) => metadata.slice(0, 3))).toEqual(['kl2', 'kl1', '']);

  let present = await roll(old, root);
  await until('version 3', async () => (await maps()).every(({ origin }) => origin));
  if (rollsBack) present = await roll(await roll(present, folder), root);
  await untilStuck();
  expect(await Promise.all([PARKED, GAPS, PAUSED].map(count))).toEqual([RECORDS / 2, RECORDS - 8, 0]);

  s.open('heal');
  await jsonOf(s, `resume ${s.topic}:${PAUSED}`);
  await s.caughtUp();
  expect(await Promise.all([PARKED, GAPS, PAUSED].map(count))).toEqual([RECORDS, RECORDS, RECORDS]);
  const before = 'lag("offset") OVER (PARTITION BY partition, key ORDER BY n) AS before';
  expect(await db.rows(`SELECT * FROM (SELECT *, ${before} FROM entries) AS e WHERE before >= "offset"`)).toEqual([]);
  if (rollsBack) return;
  // The maps opened whole, so no record even met its claim.
  expect(present.events('gap-map-ignored')).toEqual([]);
  expect((await present.scrape()).sum('keylane_records_total', { outcome: 'duplicate' })).toBe(0);
});
