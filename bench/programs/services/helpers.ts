import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type * as Postgres from '../../../src/postgres/index.js';

/** From the checkout under test, which need not be this one. */
export function load<Module>(folder: string): Promise<Module> {
  const module = pathToFileURL(join(process.env.BENCH_CHECKOUT ?? '', 'dist/src', folder, 'index.js'));
  return import(module.href) as Promise<Module>;
}

export const loadPostgresHelpers = (): Promise<typeof Postgres> => load('postgres');
