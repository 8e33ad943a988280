import { Scrape } from '../src/harness/worker-handle.js';
import { CATALOGUE } from '../src/observe/catalogue.js';

const SERIES = 'keylane_poll_interval_seconds';

export async function scrape(port: number): Promise<Scrape> {
  return new Scrape(await (await fetch(`http://127.0.0.1:${port}/metrics`)).text());
}

/** Between two scrapes, because the many quick polls that first fill the buffer would hide the slow ones. */
export function pollIntervalP99Ms(before: Scrape, after: Scrape): number {
  const added = (name: string, labels = {}): number => after.sum(name, labels) - before.sum(name, labels);
  const polls = added(`${SERIES}_count`);
  if (polls === 0) throw new Error('it did not poll at all');
  const bound = CATALOGUE.poll_interval_seconds.buckets.find((le) => added(`${SERIES}_bucket`, { le }) >= 0.99 * polls);
  return 1000 * (bound ?? Infinity);
}
