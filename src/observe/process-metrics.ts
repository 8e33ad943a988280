import { collectDefaultMetrics, type Gauge, type Registry } from 'prom-client';

/** At its default precision, the event-loop monitor alone would keep an idle process awake. */
const PRECISION_MS = 100;
const DELAYS = ['min', 'max', 'mean', 'p50', 'p90', 'p99'];

/** prom-client's own series. Node's monitor measures from one of its turns to the next, so its interval is taken off. */
export function collectProcessMetrics(registry: Registry): void {
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: PRECISION_MS });
  for (const name of DELAYS) {
    const gauge = registry.getSingleMetric(`nodejs_eventloop_lag_${name}_seconds`) as Gauge;
    const set = gauge.set.bind(gauge) as (labels: object, seconds: number) => void;
    // With no turn since the last scrape, the mean is NaN and the least is the largest integer.
    const lagOf = (seconds: number): number => (seconds < 2 ** 31 ? Math.max(0, seconds - PRECISION_MS / 1000) : 0);
    Object.assign(gauge, { set: (labels: object, seconds: number) => set(labels, lagOf(seconds)) });
  }
}
