import type { Metric } from 'prom-client';
import type { TopicStats } from '../core/group/index.js';
import { CATALOGUE, PREFIX } from './catalogue.js';

/** Serves the core's own bucket counts as a histogram. prom-client can only be told of one observation at a time. */
export function durationHistogram(stats: () => ReadonlyMap<string, Readonly<TopicStats>>): Metric {
  const name = `${PREFIX}handler_duration_seconds`;
  const { type, help, buckets } = CATALOGUE.handler_duration_seconds;
  const get = (): object => {
    const values = [...stats()].flatMap(([topic, { durations, durationSumMs }]) => {
      let count = 0;
      return [
        ...[...buckets, '+Inf'].map((le, i) => ({
          metricName: `${name}_bucket`,
          labels: { le, topic },
          value: (count += durations[i]),
        })),
        { metricName: `${name}_sum`, labels: { topic }, value: durationSumMs / 1000 },
        { metricName: `${name}_count`, labels: { topic }, value: count },
      ];
    });
    return { name, help, type, values, aggregator: 'sum' };
  };
  return { name, get } as unknown as Metric;
}
