import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { freePort } from '../../scripts/lib/ports.mjs';
import { newHome, queryOnce, startServer } from '../../scripts/lib/postgres.mjs';
import { sbinPath } from '../../scripts/lib/system.mjs';
import { until } from './until.js';

/** A PostgreSQL server of its own, on loopback. Share one within a file, and `close` it. */
export async function startPostgres() {
  // Only the server crashes in these tests, never the machine, so nothing need reach the disk.
  const server = await startServer(['fsync=off']);
  return Object.assign(server, { database: () => newDatabase(server) });
}

/** A PgBouncer for the running test, in transaction mode and otherwise as it comes. Returns the URL that goes through it. */
export async function throughPgBouncer(url) {
  const program = sbinPath('pgbouncer');
  if (!program) throw new Error('pgbouncer was not found: install PgBouncer');
  const options = newHome('keylane-pgbouncer-');
  const dir = options.cwd;
  const bounced = Object.assign(new URL(url), { port: await freePort() });
  const settings = [
    ...['[databases]', `* = host=127.0.0.1 port=${new URL(url).port}`],
    ...['[pgbouncer]', 'listen_addr = 127.0.0.1', `listen_port = ${bounced.port}`, 'unix_socket_dir ='],
    ...['auth_type = trust', 'auth_file = users', 'pool_mode = transaction'],
  ];
  writeFileSync(join(dir, 'pgbouncer.ini'), `${settings.join('\n')}\n`);
  writeFileSync(join(dir, 'users'), `"${bounced.username}" ""\n`);
  const child = spawn(program, ['pgbouncer.ini'], { ...options, stdio: ['ignore', 'ignore', 'pipe'] });
  const exited = once(child, 'exit');
  const reap = () => child.kill('SIGKILL');
  let log = '';
  child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-2000)));
  process.on('exit', reap);
  onTestFinished(async () => {
    reap();
    await exited;
    process.off('exit', reap);
    rmSync(dir, { recursive: true, force: true });
  });
  await until('PgBouncer to accept connections', () => {
    if (child.exitCode !== null) throw new Error(`PgBouncer exited: ${log}`);
    return queryOnce(bounced.href, 'SELECT 1').catch(() => false);
  });
  return bounced.href;
}

/** An empty database for the running test. Its pools are ended with the test. */
async function newDatabase(server) {
  const name = `d_${randomUUID().slice(0, 8)}`;
  await queryOnce(server.url(), `CREATE DATABASE ${name}`);
  const pool = ({ user, ...config } = {}) => {
    const made = new pg.Pool({ connectionString: server.url(name, user), ...config });
    onTestFinished(() => void (made.ending || made.end()));
    return made;
  };
  const own = pool().on('error', () => undefined);
  return { url: server.url(name), pool, rows: async (text, values) => (await own.query(text, values)).rows };
}
