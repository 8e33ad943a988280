import type { TopicStats } from '../core/group/index.js';
import type { RouteSnapshot, Snapshot } from '../core/index.js';
import { SILENCE_MS } from './lag-reason.js';
import { LAG_WINDOW_MS, type Evidence } from './verdict.js';
import { dueLagOf, everyKeyFails } from './work-reason.js';

/** The usual time of an attempt is the mean of about this many. */
const USUAL_ATTEMPTS = 100;
/** Dead letters are the headline when they are this share of about so many latest records, until they are this old. */
const DEAD_SHARE = 0.5;
const LATEST_RECORDS = 100;
const DEAD_LIFE_MS = 900_000;

type Stats = ReadonlyMap<string, Readonly<TopicStats>>;

interface Sample {
  atMs: number;
  snapshot: Snapshot;
  finished: number;
  filtered: number;
  deadLettered: number;
  attempts: number;
  attemptsMs: number;
}

export function finishedOf({
  processed,
  duplicate,
  superseded,
  deadLettered,
  discarded,
}: Readonly<TopicStats>): number {
  return processed + duplicate + superseded + deadLettered + discarded;
}

/** Remembers the last seconds of one route, as evidence of why it lags. */
export class RouteMeter {
  /** The first is the newest that is a whole window old, once there is one. */
  readonly #samples: Sample[] = [];
  #attemptMs: number | undefined;
  readonly #latest = { finished: 0, deadLettered: 0, deadAtMs: 0 };
  /** When it was last seen in an outage, until the backlog of that has gone. */
  #troubledAtMs: number | undefined;

  sample(atMs: number, route: RouteSnapshot, whole: Snapshot, stats: Stats): void {
    const samples = this.#samples;
    const last = samples.at(-1);
    const sample = sampleOf(atMs, route, whole, stats);
    samples.push(sample);
    while (samples.length > 1 && atMs - samples[1].atMs >= LAG_WINDOW_MS) samples.shift();
    this.#noteDeadLetters(sample, last);
    this.#noteTrouble(sample, last);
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
    const latest = this.#latest;
    const mostlyDead =
      latest.deadLettered >= Math.max(2, DEAD_SHARE * latest.finished) && nowMs - latest.deadAtMs < DEAD_LIFE_MS;
    return {
      ...general,
      ordering: route.ordering,
      route: { ...route, named: route.name !== 'default' },
      now,
      before: first && nowMs - first.atMs >= LAG_WINDOW_MS ? first.snapshot : undefined,
      finished: finished - (first?.finished ?? 0),
      filtered: route.filtered - (first?.filtered ?? 0),
      meanRunning: running.reduce((a, b) => a + b) / running.length,
      attemptMs: this.#attemptMs,
      deadLetters: mostlyDead
        ? { share: latest.deadLettered / latest.finished, agoMs: nowMs - latest.deadAtMs }
        : undefined,
      recoveredMs: this.#troubledAtMs === undefined ? undefined : nowMs - this.#troubledAtMs,
    };
  }

  #noteDeadLetters(sample: Sample, last: Sample | undefined): void {
    const latest = this.#latest;
    const finished = sample.finished - (last?.finished ?? 0);
    const deadLettered = sample.deadLettered - (last?.deadLettered ?? 0);
    const kept = Math.min(1, Math.max(0, LATEST_RECORDS - finished) / Math.max(1, latest.finished));
    latest.finished = kept * latest.finished + finished;
    latest.deadLettered = kept * latest.deadLettered + deadLettered;
    if (deadLettered > 0) latest.deadAtMs = sample.atMs;
  }

  #noteTrouble({ atMs, snapshot, finished }: Sample, last: Sample | undefined): void {
    const [first] = this.#samples;
    const silent = snapshot.brokerSilentMs >= SILENCE_MS;
    const fails = atMs - first.atMs >= LAG_WINDOW_MS && everyKeyFails(snapshot, finished - first.finished);
    const lag = snapshot.partitions.reduce((sum, each) => sum + dueLagOf(each), 0);
    if (snapshot.outage || silent || fails) this.#troubledAtMs = atMs;
    // After a silence, the log ends take a moment to be known again.
    else if (lag <= finished - (last?.finished ?? 0) && atMs - (this.#troubledAtMs ?? 0) >= LAG_WINDOW_MS)
      this.#troubledAtMs = undefined;
  }
}

/** Its snapshot is the worker's as if it had this route alone. */
function sampleOf(atMs: number, route: RouteSnapshot, whole: Snapshot, stats: Stats): Sample {
  const { running, concurrency, outage, failing, failingRecords, bufferedBytes } = route;
  const partitions = whole.partitions.filter((partition) => partition.route === route.name);
  const bufferedRecords = partitions.reduce((sum, partition) => sum + partition.bufferedRecords, 0);
  const snapshot = {
    ...whole,
    partitions,
    running,
    concurrency,
    outage,
    failing,
    failingRecords,
    bufferedBytes,
    bufferedRecords,
  };
  const sample = { atMs, snapshot, finished: 0, filtered: route.filtered, deadLettered: 0, attempts: 0, attemptsMs: 0 };
  for (const ofTopic of route.topics.flatMap((topic) => stats.get(topic) ?? [])) {
    sample.finished += finishedOf(ofTopic);
    sample.deadLettered += ofTopic.deadLettered;
    sample.attempts += ofTopic.durations.reduce((a, b) => a + b);
    sample.attemptsMs += ofTopic.durationSumMs;
  }
  return sample;
}
