import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapStatistics } from 'node:v8';
import type { Logger } from 'pino';
import { toFailure } from '../src/handler/failure.js';
import type { Handler } from '../src/handler/types.js';
import type { FromThread } from '../src/protocol/messages.js';

const INTERVAL_MS = 1000;

/** Reports unasked, so that a scrape never waits for this thread. */
export function reportStats({ registry }: Handler<unknown>, log: Logger, post: (message: FromThread) => void): void {
  let gcSeconds = 0;
  let warned = false;
  new PerformanceObserver((list) => {
    for (const { duration } of list.getEntries()) gcSeconds += duration / 1000;
  }).observe({ entryTypes: ['gc'] });

  const report = async (): Promise<void> => {
    const stats = { heapBytes: getHeapStatistics().used_heap_size, gcSeconds };
    try {
      post({ type: 'stats', stats: { ...stats, metrics: await registry?.getMetricsAsJSON() } });
    } catch (error) {
      if (!warned) log.warn({ error: toFailure(error) }, "The handler's registry cannot be read");
      warned = true;
      post({ type: 'stats', stats });
    }
  };
  void report();
  setInterval(() => void report(), INTERVAL_MS);
}
