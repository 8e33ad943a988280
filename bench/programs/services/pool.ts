import pg from 'pg';
import { readJob, type SinkJob } from '../../job.js';

/** One thread's share of the process's connections. */
export function openPool(threads: number): pg.Pool {
  const { databaseUrl, connections } = readJob<SinkJob>();
  return new pg.Pool({ connectionString: databaseUrl, max: Math.max(1, Math.floor(connections / threads)) });
}
