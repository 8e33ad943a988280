import { spawn, type ChildProcess } from 'node:child_process';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';
import type { Env } from '../config/environment.js';
import { until } from './until.js';

export interface LogLine {
  level: number;
  msg: string;
  event?: string;
  [field: string]: unknown;
}

const PROGRAM = createRequire(import.meta.url).resolve('#cli');

/** One scrape of /metrics. */
export class Scrape {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }

  /** The samples of one name that have these labels. */
  values(name: string, labels: Record<string, string | number> = {}): number[] {
    const pairs = Object.entries(labels).map(([label, value]) => `${label}="${value}"`);
    return this.text
      .split('\n')
      .filter((line) => line.startsWith(`${name} `) || line.startsWith(`${name}{`))
      .filter((line) => pairs.every((pair) => line.includes(`{${pair}`) || line.includes(`,${pair}`)))
      .map((line) => Number(line.slice(line.lastIndexOf(' '))));
  }

  sum(name: string, labels?: Record<string, string | number>): number {
    return this.values(name, labels).reduce((a, b) => a + b, 0);
  }

  /** The bound of the histogram's bucket in which this quantile lies. */
  quantileBound(name: string, quantile: number): number {
    const wanted = quantile * this.sum(`${name}_count`);
    const bounds = [...this.text.matchAll(new RegExp(`^${name}_bucket\\{le="([\\d.]+)"`, 'gm'))].map(
      (match) => match[1],
    );
    return Number(bounds.find((le) => this.sum(`${name}_bucket`, { le }) >= wanted) ?? Infinity);
  }
}

/** A real `keylane run` process, watched from outside. It inherits none of this process's KAFKA_* or KEYLANE_* variables. */
export class WorkerHandle {
  readonly logs: LogLine[] = [];
  /** All that it wrote, JSON or not. */
  readonly output: string[] = [];
  /** Its exit status, or the signal that ended it. */
  readonly exited: Promise<number | string>;
  status: number | string | undefined;
  readonly #child: ChildProcess;

  constructor(env: Env, options: { nodeArgs?: string[]; cwd?: string; program?: string } = {}) {
    const inherited = Object.entries(process.env).filter(([name]) => !/^(KAFKA|KEYLANE)_/.test(name));
    const child = spawn(process.execPath, [...(options.nodeArgs ?? []), options.program ?? PROGRAM, 'run'], {
      cwd: options.cwd,
      env: { ...Object.fromEntries(inherited), KEYLANE_HTTP_ADDRESS: '127.0.0.1:0', ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    this.#child = child;
    for (const input of [child.stdout, child.stderr])
      createInterface({ input }).on('line', (line) => this.#onLine(line));
    const reap = (): void => this.signal('SIGKILL');
    process.setMaxListeners(process.getMaxListeners() + 1).on('exit', reap);
    this.exited = new Promise((resolve) =>
      child.on('close', (code, signal) => {
        process.off('exit', reap).setMaxListeners(process.getMaxListeners() - 1);
        resolve((this.status = code ?? signal ?? 'unknown'));
      }),
    );
  }

  get pid(): number {
    return this.#child.pid ?? NaN;
  }

  /** The log lines with this `event`. */
  events(event: string): LogLine[] {
    return this.logs.filter((line) => line.event === event);
  }

  signal(signal: NodeJS.Signals): void {
    this.#child.kill(signal);
  }

  stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<number | string> {
    this.signal(signal);
    return this.exited;
  }

  async url(): Promise<string> {
    const line = await until('the worker to listen', () => {
      if (this.status !== undefined)
        throw new Error(`the worker exited with ${this.status}: ${this.output.slice(-3).join('\n')}`);
      return this.events('listening').at(0);
    });
    return `http://127.0.0.1:${Number(line.port)}`;
  }

  async get(path: string): Promise<Response> {
    const url = `${await this.url()}${path}`;
    try {
      // A kept connection can be closed by the worker, for being idle, just as a busy caller uses it again.
      return await fetch(url, { headers: { connection: 'close' } });
    } catch (error) {
      const { cause = error } = error as Error;
      throw new Error(`the worker did not answer ${path} (${String(cause)}): ${this.output.slice(-3).join('\n')}`, {
        cause,
      });
    }
  }

  async scrape(): Promise<Scrape> {
    return new Scrape(await (await this.get('/metrics')).text());
  }

  #onLine(line: string): void {
    this.output.push(line);
    try {
      if (line.startsWith('{"level"')) this.logs.push(JSON.parse(line) as LogLine);
    } catch {
      // Another writer's output ran into it. It is still in `output`.
    }
  }
}
