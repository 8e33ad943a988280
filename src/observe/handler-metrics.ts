import { AggregatorRegistry, type Registry } from 'prom-client';
import { PREFIX } from './catalogue.js';

/** One metric, as a registry's `getMetricsAsJSON` gives it. */
interface Family {
  name: string;
  type: string;
  aggregator?: string;
  values: { metricName?: string; labels?: object }[];
}

type Report = object[] | undefined;

/** Sums the handler's own registry over the threads, living and dead. */
export class HandlerMetrics {
  readonly #taken: ReadonlySet<string>;
  readonly #warn: (message: string) => void;
  readonly #warned = new Set<string>();
  /** By thread. It stands in when a registry cannot be read, so that no counter falls. */
  readonly #lastGood: Family[][] = [];
  /** What dead threads had counted. */
  #retired: Family[] = [];

  /** `taken` are the names of the process metrics. */
  constructor(taken: readonly string[], warn: (message: string) => void) {
    this.#taken = new Set(taken.flatMap((name) => [name, `${name}_bucket`, `${name}_sum`, `${name}_count`]));
    this.#warn = warn;
  }

  threadDied(thread: number, last: Report): void {
    const counted = this.#read(thread, last).filter(({ type }) => type !== 'gauge');
    this.#lastGood[thread] = [];
    const sum = AggregatorRegistry.aggregate([this.#retired, counted]);
    // An aggregated metric is its own JSON.
    this.#retired = sum.getMetricsAsArray() as unknown as Family[];
  }

  /** `reports` are by thread. */
  sum(reports: readonly Report[]): Registry {
    const living = reports.map((report, thread) => this.#read(thread, report));
    return AggregatorRegistry.aggregate([...living, this.#retired]);
  }

  #read(thread: number, report: Report): Family[] {
    try {
      if (report) {
        const families = (report as Family[]).filter(({ name }) => this.#isFree(name)).map(summable);
        // It throws now, and not in the middle of a scrape, for what it cannot sum.
        AggregatorRegistry.aggregate([families]);
        this.#lastGood[thread] = families;
      }
    } catch (error) {
      this.#warnOnce('unreadable', `The handler's registry is not served: ${(error as Error).message}`);
    }
    return this.#lastGood[thread] ?? [];
  }

  /** Default metrics are dropped in silence: many registries have them, and the main thread's are served. */
  #isFree(name: string): boolean {
    if (!name.startsWith(PREFIX)) return !this.#taken.has(name);
    this.#warnOnce(name, `The handler's metric ${name} is not served, because ${PREFIX} is reserved: rename it`);
    return false;
  }

  #warnOnce(about: string, message: string): void {
    if (!this.#warned.has(about)) this.#warn(message);
    this.#warned.add(about);
  }
}

function summable(family: Family): Family {
  const { type, aggregator = 'sum', values } = family;
  if (type === 'gauge') return { ...family, aggregator };
  // Quantiles cannot be added up.
  const kept = type === 'summary' ? values.filter(({ metricName }) => metricName) : values;
  return { ...family, aggregator: 'sum', values: kept };
}
