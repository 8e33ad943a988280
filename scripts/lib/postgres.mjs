// One PostgreSQL server on loopback. All its state lies in a temporary folder.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import pg from 'pg';
import { freePort } from './ports.mjs';
import { postgresBin } from './system.mjs';

const START_TIMEOUT_MS = 60_000;

/** @typedef {{ cwd: string, uid?: number, gid?: number }} Home */

/**
 * A new folder, and the account that owns it, as options for `spawn`. PostgreSQL and PgBouncer refuse to run as root.
 * @param {string} prefix
 * @returns {Home}
 */
export function newHome(prefix) {
  const cwd = mkdtempSync(join(tmpdir(), prefix));
  if (process.getuid?.() !== 0) return { cwd };
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' })));
  chownSync(cwd, uid, gid);
  return { cwd, uid, gid };
}

/**
 * @param {string} url
 * @param {string} text
 */
export async function queryOnce(url, text) {
  const client = new pg.Client(url).on('error', () => undefined);
  try {
    await client.connect();
    return await client.query(text);
  } finally {
    await client.end();
  }
}

/**
 * Resolves when it accepts connections. The caller must `close` it.
 * @param {string[]} [settings] Such as `fsync=off`.
 */
export async function startServer(settings = []) {
  const bin = postgresBin();
  if (!bin) throw new Error("PostgreSQL's initdb was not found: install PostgreSQL");
  const home = newHome('keylane-postgres-');
  const init = ['-D', home.cwd, '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
  await promisify(execFile)(join(bin, 'initdb'), init, home);
  const server = new Postgres(bin, home, await freePort(), settings);
  await server.start();
  return server;
}

class Postgres {
  #bin;
  #home;
  #port;
  #settings;
  /** @type {import('node:child_process').ChildProcess | undefined} */
  #child;
  /** @type {Promise<unknown> | undefined} */
  #exited;
  #reap = () => this.#child?.kill('SIGQUIT');

  /**
   * @param {string} bin
   * @param {Home} home
   * @param {number} port
   * @param {string[]} settings
   */
  constructor(bin, home, port, settings) {
    this.#bin = bin;
    this.#home = home;
    this.#port = port;
    this.#settings = ['listen_addresses=127.0.0.1', 'unix_socket_directories=', `port=${port}`, ...settings];
    process.on('exit', this.#reap);
  }

  url(database = 'postgres', user = 'postgres') {
    return `postgres://${user}@127.0.0.1:${this.#port}/${database}`;
  }

  async start() {
    const args = ['-D', this.#home.cwd, ...this.#settings.flatMap((setting) => ['-c', setting])];
    const child = spawn(join(this.#bin, 'postgres'), args, { ...this.#home, stdio: ['ignore', 'ignore', 'pipe'] });
    let log = '';
    child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-2000)));
    this.#child = child;
    this.#exited = once(child, 'exit');
    const deadline = performance.now() + START_TIMEOUT_MS;
    while (!(await queryOnce(this.url(), 'SELECT 1').catch(() => false))) {
      if (child.exitCode !== null || performance.now() > deadline) throw new Error(`PostgreSQL did not start: ${log}`);
      await sleep(20);
    }
  }

  /**
   * `fast` tells its clients and writes a checkpoint. `immediate` is a crash, from which it recovers at the start.
   * @param {'fast' | 'immediate'} [mode]
   */
  async stop(mode = 'fast') {
    this.#child?.kill(mode === 'fast' ? 'SIGINT' : 'SIGQUIT');
    await this.#exited;
  }

  /** @param {'fast' | 'immediate'} [mode] */
  async restart(mode) {
    await this.stop(mode);
    await this.start();
  }

  async close() {
    await this.stop('immediate');
    process.off('exit', this.#reap);
    rmSync(this.#home.cwd, { recursive: true, force: true });
  }
}
