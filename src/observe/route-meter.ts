import type { TopicStats } from '../core/group/index.js';
import type { RouteSnapshot, Snapshot } from '../core/index.js';
import { LAG_WINDOW_MS, type Evidence } from './lag-reason.js';

/** The usual time of an attempt is the mean of about this many. */
const USUAL_ATTEMPTS = 100;

type Stats = ReadonlyMap<string, Readonly<TopicStats>>;

interface Sample {
  atMs: number;
  snapshot: Snapshot;
  finished: number;
  attempts: number;
  attemptsMs: number;
}

export function finishedOf({ processed, duplicate, superseded, deadLettered }: Readonly<TopicStats>): number {
  return processed + duplicate + superseded + deadLettered;
}

/** Remembers the last seconds of one route, as evidence of why it lags. */
export class RouteMeter {
  /** The first is the newest that is a whole window old, once there is one. */
  readonly #samples: Sample[] = [];
  #attemptMs: number | undefined;

  sample(atMs: number, route: RouteSnapshot, whole: Snapshot, stats: Stats): void {
    const samples = this.#samples;
    const last = samples.at(-1);
    const sample = sampleOf(atMs, route, whole, stats);
    samples.push(sample);
    while (samples.length > 1 && atMs - samples[1].atMs >= LAG_WINDOW_MS) samples.shift();
    const attempts = sample.attempts - (last?.attempts ?? 0);
    if (attempts === 0) return;
    const meanMs = (sample.attemptsMs - (last?.attemptsMs ?? 0)) / attempts;
    const weight = Math.min(1, attempts / Math.min(sample.attempts, USUAL_ATTEMPTS));
    this.#attemptMs = weight * meanMs + (1 - weight) * (this.#attemptMs ?? 0);
  }

  /** `general` is about the whole worker. */
  evidence(nowMs: number, route: RouteSnapshot, general: Evidence, stats: Stats): Evidence {
    const first = this.#samples.at(0);
    const { snapshot: now, finished } = sampleOf(nowMs, route, general.now, stats);
    const running = [...this.#samples.slice(1).map(({ snapshot }) => snapshot.running), now.running];
    return {
      ...general,
      ordering: route.ordering,
      slots: slotsSettingOf(route),
      now,
      before: first && nowMs - first.atMs >= LAG_WINDOW_MS ? first.snapshot : undefined,
      finished: finished - (first?.finished ?? 0),
      meanRunning: running.reduce((a, b) => a + b) / running.length,
      attemptMs: this.#attemptMs,
    };
  }
}

/** Its snapshot is the worker's as if it had this route alone. */
function sampleOf(atMs: number, route: RouteSnapshot, whole: Snapshot, stats: Stats): Sample {
  const { running, concurrency, outage, failing, bufferedBytes } = route;
  const partitions = whole.partitions.filter((partition) => partition.route === route.name);
  const bufferedRecords = partitions.reduce((sum, partition) => sum + partition.bufferedRecords, 0);
  const snapshot = { ...whole, partitions, running, concurrency, outage, failing, bufferedBytes, bufferedRecords };
  const sample = { atMs, snapshot, finished: 0, attempts: 0, attemptsMs: 0 };
  for (const ofTopic of route.topics.flatMap((topic) => stats.get(topic) ?? [])) {
    sample.finished += finishedOf(ofTopic);
    sample.attempts += ofTopic.durations.reduce((a, b) => a + b);
    sample.attemptsMs += ofTopic.durationSumMs;
  }
  return sample;
}

function slotsSettingOf({ name, batches, autoConcurrency }: RouteSnapshot): string {
  if (autoConcurrency) return 'the automatic limit';
  if (name !== 'default') return batches ? 'its batchConcurrency' : 'its concurrency';
  return batches ? 'KEYLANE_BATCH_CONCURRENCY' : 'KEYLANE_CONCURRENCY';
}
