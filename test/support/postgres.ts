import { execFile, execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { freePort } from '../../scripts/lib/broker.mjs';
import { pgbouncerPath, postgresBin } from '../../scripts/lib/system.mjs';
import { until } from '../../src/harness/until.js';

/** PostgreSQL and PgBouncer refuse to run as root. */
function account() {
  if (process.getuid() !== 0) return {};
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

/** A PostgreSQL server of its own, on loopback. Share one within a file, and `close` it. */
export async function startPostgres() {
  const bin = postgresBin();
  if (!bin) throw new Error("PostgreSQL's initdb was not found: install PostgreSQL");
  const dir = mkdtempSync(join(tmpdir(), 'keylane-postgres-'));
  const options = { ...account(), cwd: dir };
  if (options.uid !== undefined) chownSync(dir, options.uid, options.gid);
  const init = ['-D', dir, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
  await promisify(execFile)(join(bin, 'initdb'), init, options);
  const server = new Postgres(bin, options, await freePort());
  await server.start();
  return server;
}

/** A PgBouncer for the running test, in transaction mode and otherwise as it comes. Returns the URL that goes through it. */
export async function throughPgBouncer(url) {
  const program = pgbouncerPath();
  if (!program) throw new Error('pgbouncer was not found: install PgBouncer');
  const dir = mkdtempSync(join(tmpdir(), 'keylane-pgbouncer-'));
  const options = { ...account(), cwd: dir };
  if (options.uid !== undefined) chownSync(dir, options.uid, options.gid);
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

async function queryOnce(url, text) {
  const client = new pg.Client(url).on('error', () => undefined);
  try {
    await client.connect();
    return await client.query(text);
  } finally {
    await client.end();
  }
}

class Postgres {
  #bin;
  #options;
  #port;
  #child;
  #exited;
  #reap = () => this.#child.kill('SIGQUIT');

  constructor(bin, options, port) {
    this.#bin = bin;
    this.#options = options;
    this.#port = port;
    process.on('exit', this.#reap);
  }

  url(database = 'postgres', user = 'postgres') {
    return `postgres://${user}@127.0.0.1:${this.#port}/${database}`;
  }

  async start() {
    // Only the server crashes in these tests, never the machine, so nothing need reach the disk.
    const settings = ['listen_addresses=127.0.0.1', 'unix_socket_directories=', `port=${this.#port}`, 'fsync=off'];
    const args = ['-D', this.#options.cwd, ...settings.flatMap((setting) => ['-c', setting])];
    const child = spawn(join(this.#bin, 'postgres'), args, { ...this.#options, stdio: ['ignore', 'ignore', 'pipe'] });
    let log = '';
    child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-2000)));
    this.#child = child;
    this.#exited = once(child, 'exit');
    await until('PostgreSQL to accept connections', () => {
      if (child.exitCode !== null) throw new Error(`PostgreSQL exited: ${log}`);
      return this.#administer('SELECT 1').catch(() => false);
    });
  }

  /** `fast` tells its clients and writes a checkpoint. `immediate` is a crash, from which it recovers at the start. */
  async stop(mode = 'fast') {
    this.#child.kill({ fast: 'SIGINT', immediate: 'SIGQUIT' }[mode]);
    await this.#exited;
  }

  async restart(mode) {
    await this.stop(mode);
    await this.start();
  }

  /** An empty database for the running test. Its pools are ended with the test. */
  async database() {
    const name = `d_${randomUUID().slice(0, 8)}`;
    await this.#administer(`CREATE DATABASE ${name}`);
    const pool = ({ user, ...config } = {}) => {
      const made = new pg.Pool({ connectionString: this.url(name, user), ...config });
      onTestFinished(() => void (made.ending || made.end()));
      return made;
    };
    const own = pool().on('error', () => undefined);
    return { url: this.url(name), pool, rows: async (text, values) => (await own.query(text, values)).rows };
  }

  async close() {
    await this.stop('immediate');
    process.off('exit', this.#reap);
    rmSync(this.#options.cwd, { recursive: true, force: true });
  }

  #administer(text) {
    return queryOnce(this.url(), text);
  }
}
