import { execFile, execFileSync, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { freePort } from '../../scripts/lib/broker.mjs';
import { postgresBin } from '../../scripts/lib/system.mjs';
import { until } from '../../src/drill/until.js';

/** PostgreSQL refuses to run as root. */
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

  async #administer(text) {
    const client = new pg.Client(this.url()).on('error', () => undefined);
    try {
      await client.connect();
      return await client.query(text);
    } finally {
      await client.end();
    }
  }
}
