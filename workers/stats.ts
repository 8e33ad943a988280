import { PerformanceObserver } from 'node:perf_hooks';
import { getHeapStatistics } from 'node:v8';
import type { Logger } from 'pino';
import { toFailure } from '../src/handler/failure.js';
import type { Hooks } from '../src/handler/types.js';
import { callClean } from '../src/protocol/clean-context.js';
import type { FromThread } from '../src/protocol/messages.js';

const INTERVAL_MS = 1000;

/** Reports unasked, so that a scrape never waits for this thread. Returns a function that ends that. */
export function reportStats(
  registries: NonNullable<Hooks['registry']>[],
  log: Logger,
  post: (message: FromThread) => void,
): () => void {
  let gcSeconds = 0;
  let warned = false;
  const observer = new PerformanceObserver((list) => {
    for (const { duration } of list.getEntries()) gcSeconds += duration / 1000;
  });
  observer.observe({ entryTypes: ['gc'] });

  const report = async (): Promise<void> => {
    const stats = { heapBytes: getHeapStatistics().used_heap_size, gcSeconds };
    try {
      const metrics = await Promise.all(registries.map((registry) => callClean(() => registry.getMetricsAsJSON())));
      post({ type: 'stats', stats: { ...stats, metrics: metrics.length > 0 ? metrics.flat() : undefined } });
    } catch (error) {
      if (!warned) log.warn({ error: toFailure(error) }, "The handler's registry cannot be read");
      warned = true;
      post({ type: 'stats', stats });
    }
  };
  void report();
  const timer = setInterval(() => void report(), INTERVAL_MS);
  return () => {
    clearInterval(timer);
    observer.disconnect();
  };
}
