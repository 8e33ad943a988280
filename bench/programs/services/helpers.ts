import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type * as Postgres from '../../../src/postgres/index.js';

/** Those of the checkout under test, which need not be this one. */
export function loadPostgresHelpers(): Promise<typeof Postgres> {
  const module = pathToFileURL(join(process.env.BENCH_CHECKOUT ?? '', 'dist/src/postgres/index.js'));
  return import(module.href) as Promise<typeof Postgres>;
}
