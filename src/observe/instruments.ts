import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { CATALOGUE, PREFIX, type Entry, type MetricName } from './catalogue.js';

interface Kinds {
  counter: Counter;
  gauge: Gauge;
  histogram: Histogram;
}

export type Instruments = { [Name in MetricName]: Kinds[(typeof CATALOGUE)[Name]['type']] };

/** One prom-client metric for each entry of the catalogue. Counters with a closed list of labels start at zero.
 * `collect` is called before a counter or a gauge is read. */
export function createInstruments(registry: Registry, collect: () => void): Instruments {
  const entries = Object.entries<Entry>(CATALOGUE).map(([name, { type, help, labels = {}, buckets = [] }]) => {
    const options = { name: PREFIX + name, help, labelNames: Object.keys(labels), registers: [registry] };
    if (type === 'gauge') return [name, new Gauge({ ...options, collect })];
    if (type === 'histogram') return [name, new Histogram({ ...options, buckets: [...buckets] })];
    const counter = new Counter({ ...options, collect });
    if (options.labelNames.length === 1) for (const value of Object.values(labels)[0]) counter.labels(value).inc(0);
    return [name, counter];
  });
  return Object.fromEntries(entries) as Instruments;
}
