import pg from 'pg';
import { startServer } from '../../scripts/lib/postgres.mjs';
import type { Customer } from './changes.js';

const TABLES = `
  DROP TABLE IF EXISTS customers, counters, keylane_claims;
  CREATE TABLE customers (
    id integer PRIMARY KEY,
    name text NOT NULL,
    email text NOT NULL,
    balance integer NOT NULL CHECK (balance >= 0),
    version integer NOT NULL
  );
  CREATE TABLE counters (id integer PRIMARY KEY, records integer NOT NULL)`;

type Server = Awaited<ReturnType<typeof startServer>>;

/** The sinks' PostgreSQL, with its default settings: commits reach the disk. */
export class Database {
  readonly url: string;
  readonly #server: Server;
  readonly #pool: pg.Pool;

  static async start(): Promise<Database> {
    return new Database(await startServer());
  }

  private constructor(server: Server) {
    this.#server = server;
    this.url = server.url();
    // A Ctrl-C reaches the server too, which then ends the idle connection.
    this.#pool = new pg.Pool({ connectionString: this.url, max: 1 }).on('error', () => undefined);
  }

  async version(): Promise<string> {
    const { rows } = await this.#pool.query<{ server_version: string }>('SHOW server_version');
    return rows[0].server_version.split(' ')[0];
  }

  /** Empty tables, and nothing of an earlier run still to be written. */
  async reset(): Promise<void> {
    await this.#pool.query(TABLES);
    await this.#pool.query('CHECKPOINT');
  }

  async customers(): Promise<Map<number, Customer>> {
    const { rows } = await this.#pool.query<Customer>('SELECT * FROM customers');
    return new Map(rows.map((row) => [row.id, row]));
  }

  async counters(): Promise<Map<number, number>> {
    const { rows } = await this.#pool.query<{ id: number; records: number }>('SELECT * FROM counters');
    return new Map(rows.map(({ id, records }) => [id, records]));
  }

  async counted(): Promise<number> {
    const { rows } = await this.#pool.query<{ sum: string | null }>('SELECT sum(records) FROM counters');
    return Number(rows[0].sum);
  }

  async close(): Promise<void> {
    await this.#pool.end();
    await this.#server.close();
  }
}
