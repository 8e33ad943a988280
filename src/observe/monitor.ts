import { hostname } from 'node:os';
import type { CoreEvent, Ports, Wait } from '../core/common/index.js';
import type { Counts, PartitionSnapshot, Snapshot } from '../core/index.js';
import type { Cause } from '../kafka/errors.js';
import { monotonicMs } from '../protocol/clock.js';
import type { Spell } from '../protocol/spelling.js';
import { aboutWorker, forRoute, lacksLease, SILENCE_MS, unlessAbsent, worstOf } from './lag-reason.js';
import type { Identity, Readings } from './metrics.js';
import { RouteMeter, SAMPLE_MS, type RouteEvidence, type Source } from './route-meter.js';
import { added, sharesOf, sum } from './shares.js';
import type { ChangeStatus, PartitionStatus, Point, RouteStatus, Status, Summary } from './status.js';
import { finishedOf } from './usual.js';
import { LAG_WINDOW_MS, type Evidence, type Phase, type Verdict } from './verdict.js';
import { waitCauseOf } from './wait-cause.js';
import { unlessStalled, waitsOf } from './waits.js';
import { byName } from './wording.js';
import { aboutWork } from './work-reason.js';

const MOST_POINTS = 300;
const MOST_CHANGES = 20;
/** An assignment disproves these. It says nothing of a topic that is missing or forbidden. */
const ADMISSION_CAUSES: Cause[] = ['unreachable', 'authentication', 'tls', 'strategy'];

type Clock = Pick<Ports, 'nowMs' | 'wallMs'>;

interface Sample {
  atMs: number;
  lackedLease: boolean;
  finished: number;
}

/** Remembers the last minutes, and makes /status from them. The poll loop drives it, so it wakes nothing. */
export class Monitor {
  readonly #identity: Identity;
  readonly #spell: Spell;
  readonly #readings: Readings;
  readonly #otherWaits: () => Wait[];
  readonly #clock: Clock;
  /** The first is the newest that is a whole window old, once there is one. */
  readonly #samples: Sample[] = [];
  /** By route. */
  readonly #meters: RouteMeter[] = [];
  readonly #history: Point[] = [];
  readonly #changes: ChangeStatus[] = [];
  readonly #problemsAtMs = new Map<Cause, number>();
  #unassignedSinceMs: number | undefined;
  #polledAtMs: number | undefined;
  #longestPollMs = 0;
  #sampleDueMs = 0;

  constructor(
    identity: Identity,
    spell: Spell,
    readings: Readings,
    otherWaits: () => Wait[],
    clock: Clock = { nowMs: monotonicMs, wallMs: Date.now },
  ) {
    this.#clock = clock;
    this.#unassignedSinceMs = clock.nowMs();
    this.#otherWaits = otherWaits;
    this.#identity = identity;
    this.#spell = spell;
    this.#readings = readings;
  }

  polled(nowMs: number): void {
    this.#longestPollMs = Math.max(this.#longestPollMs, nowMs - (this.#polledAtMs ?? nowMs));
    this.#polledAtMs = nowMs;
    if (nowMs >= this.#sampleDueMs) this.#sample(nowMs);
  }

  problem(cause: Cause): void {
    // Only a broker that answers can say that.
    if (cause === 'missing_topic') this.#forget(ADMISSION_CAUSES);
    this.#problemsAtMs.set(cause, this.#clock.nowMs());
  }

  event(event: CoreEvent): void {
    if (event.type === 'commit' && event.result === 'ok') {
      this.#problemsAtMs.clear();
    } else if (event.type === 'rebalance') {
      this.#unassignedSinceMs ??= this.#clock.nowMs();
    } else if (event.type === 'assignment') {
      this.#unassignedSinceMs = undefined;
      this.#forget(ADMISSION_CAUSES);
    } else if (event.type === 'ownership' && event.change.partitions.length > 0) {
      const { kind, trigger, generation, partitions, kept, durationMs } = event.change;
      const change = { kind, trigger, generation, partitions, kept: kept.length, durationMs: Math.round(durationMs) };
      this.#changes.unshift({ timestampMs: this.#clock.wallMs() - change.durationMs, ...change });
      this.#changes.splice(MOST_CHANGES);
    }
  }

  /** `hasEpoch`: the member is known to have an assignment, although no event may have said so. */
  status(phase: Phase, hasEpoch: boolean): Status {
    const now = this.#readings.snapshot();
    const summary = this.summary(phase, hasEpoch, now);
    const partitions = now.partitions
      .map((partition) => ({
        ...partitionStatus(partition, summary.timestampMs),
        holdup: partition.holdup && {
          ...partition.holdup,
          cause: waitCauseOf(partition.holdup.cause, partition, now.runningAlone),
        },
        retentionUsed: this.#readings.retentionUsed(partition),
      }))
      .sort((a, b) => byName(a.topic, b.topic) || a.partition - b.partition);
    return { ...summary, partitions };
  }

  summary(phase: Phase, hasEpoch: boolean, now = this.#readings.snapshot()): Summary {
    if (hasEpoch) this.#unassignedSinceMs = undefined;
    const timestampMs = this.#clock.wallMs();
    const { instance_id: instanceId, ...identity } = this.#identity;
    const threads = this.#readings.threads().map(({ busyRatio, heapBytes }) => ({ busyRatio, heapBytes }));
    const recent = this.#history.slice(-LAG_WINDOW_MS / SAMPLE_MS);
    const waits = waitsOf(now, identity.group, this.#spell);
    for (const { what, sentence, sinceMs } of this.#otherWaits())
      waits.push({ what, stalled: false, forMs: Math.round(this.#clock.nowMs() - sinceMs), sentence });
    const evidence = this.#evidence(phase, now, threads);
    const ofWorker = aboutWorker(evidence);
    const measured = this.#sources(now).map((source, index) => {
      const measure = this.#meter(index).measure(this.#clock.nowMs(), source);
      const given = { ...evidence, route: source.route, partitions: source.partitions, measure };
      return { given, own: { ...aboutWork(given), name: source.route.name } };
    });
    const found = unlessAbsent(ofWorker ?? worstOf(measured.map(({ own }) => own)), evidence);
    const routes = measured.map(({ given, own }) => this.#route(given, forRoute(ofWorker, own)));
    return {
      ...unlessStalled(found, waits, this.#spell),
      waiting: sharesOf(added(measured.map(({ given }) => given.measure.waiting))),
      waits,
      timestampMs,
      phase,
      ...identity,
      instanceId,
      host: hostname(),
      memberId: now.memberId,
      generation: now.generation,
      lag: total(now, 'lag'),
      backlog: total(now, 'backlog'),
      parkedKeys: now.partitions.reduce((sum, { parked }) => sum + parked.length, 0),
      runningAlone: now.runningAlone,
      recordsPerSecond: tenths(mean(recent.map(({ recordsPerSecond }) => recordsPerSecond))),
      running: now.running,
      concurrency: now.concurrency,
      bufferedBytes: now.bufferedBytes,
      threads,
      routes,
      changes: this.#changes,
      history: this.#history,
    };
  }

  /** What a route's records have waited for in the last seconds. */
  waiting(route: number): Counts {
    return this.#meter(route).waiting;
  }

  #route(given: RouteEvidence, found: Verdict): RouteStatus {
    const { name, topics, batches, running, concurrency, autoConcurrency, runningRecords } = given.route;
    const { outage, rateLimit, bufferedBytes, keysAwaitingSlots, priority, delayMs, filtered } = given.route;
    const own = { ...given.now, partitions: [...given.partitions] };
    const waits = waitsOf(own, this.#identity.group, this.#spell);
    return {
      ...{ name, topics, batches, running, concurrency, autoConcurrency, runningRecords, keysAwaitingSlots },
      ...{ outage, rateLimit, priority, delayMs, filtered, bufferedBytes, backlog: total(own, 'backlog') },
      ...unlessStalled(unlessAbsent(found, given, topics), waits, this.#spell),
      waiting: sharesOf(given.measure.waiting),
    };
  }

  #meter(route: number): RouteMeter {
    return (this.#meters[route] ??= new RouteMeter());
  }

  #sources({ routes, partitions, brokerSilentMs }: Snapshot): Source[] {
    const stats = this.#readings.stats();
    const busyRatios = busyRatiosOf(this.#readings.threads());
    return routes.map((route, index) => ({
      route,
      partitions: partitions.filter((partition) => partition.route === route.name),
      stats: route.topics.flatMap((topic) => stats.get(topic) ?? []),
      census: (norms) => this.#readings.census(index, norms),
      busyRatios,
      silent: brokerSilentMs >= SILENCE_MS,
    }));
  }

  /** About the worker as a whole. How records fare is each route's own. */
  #evidence(phase: Phase, now: Snapshot, threads: Status['threads']): Evidence {
    const nowMs = this.#clock.nowMs();
    const first = this.#samples.at(0);
    return {
      phase,
      spell: this.#spell,
      wallMs: this.#clock.wallMs(),
      now,
      lackedLease: first !== undefined && nowMs - first.atMs >= LAG_WINDOW_MS && first.lackedLease,
      threads,
      busyRatios: busyRatiosOf(threads),
      unassignedMs: this.#unassignedSinceMs === undefined ? undefined : nowMs - this.#unassignedSinceMs,
      absentTopics: this.#readings.absentTopics(),
      lacksToken: this.#readings.lacksToken(),
      problemAgesMs: Object.fromEntries([...this.#problemsAtMs].map(([cause, atMs]) => [cause, nowMs - atMs])),
    };
  }

  #sample(atMs: number): void {
    const samples = this.#samples;
    const last = samples.at(-1);
    const snapshot = this.#readings.snapshot();
    const finished = sum([...this.#readings.stats().values()], finishedOf);
    this.#sources(snapshot).forEach((source, index) => this.#meter(index).sample(atMs, source));
    // These also log their warnings, whether or not anyone scrapes.
    for (const partition of snapshot.partitions) this.#readings.retentionUsed(partition);
    for (const route of snapshot.routes) this.#readings.delayRetention(route);
    this.#sampleDueMs = atMs + SAMPLE_MS;
    samples.push({ atMs, lackedLease: lacksLease(snapshot), finished });
    while (samples.length > 1 && atMs - samples[1].atMs >= LAG_WINDOW_MS) samples.shift();
    if (!last) return;

    this.#history.push({
      timestampMs: this.#clock.wallMs(),
      recordsPerSecond: tenths((1000 * (finished - last.finished)) / (atMs - last.atMs)),
      lag: total(snapshot, 'lag'),
      pollIntervalMs: tenths(this.#longestPollMs),
    });
    if (this.#history.length > MOST_POINTS) this.#history.shift();
    this.#longestPollMs = 0;
  }

  #forget(causes: readonly Cause[]): void {
    for (const cause of causes) this.#problemsAtMs.delete(cause);
  }
}

function partitionStatus({ blocker, parked, ...partition }: PartitionSnapshot, nowMs: number): PartitionStatus {
  const ageOf = (timestampMs = -1): number | undefined =>
    timestampMs < 0 ? undefined : Math.max(0, nowMs - timestampMs);
  const parkedKeys = parked.map(({ timestampMs, forMs, failingSinceMs, ...key }) => ({
    ...key,
    forMs: Math.round(forMs),
    failingSinceMs: failingSinceMs && Math.round(failingSinceMs),
    ageMs: ageOf(timestampMs),
  }));
  if (!blocker) return { ...partition, parkedKeys };
  const { timestampMs, runningMs, ...rest } = blocker;
  const times = { ageMs: ageOf(timestampMs), runningMs: runningMs && Math.round(runningMs) };
  return { ...partition, parkedKeys, blocker: { ...rest, ...times } };
}

/** Of those that are up. A thread first reports its heap when it is set up. */
function busyRatiosOf(threads: Status['threads']): number[] {
  return threads.filter(({ heapBytes }) => heapBytes > 0).map(({ busyRatio }) => busyRatio);
}

function total({ partitions }: Snapshot, field: 'lag' | 'backlog'): number {
  return partitions.reduce((sum, partition) => sum + (partition[field] ?? 0), 0);
}

function mean(values: readonly number[]): number {
  return values.reduce((a, b) => a + b, 0) / Math.max(1, values.length);
}

function tenths(value: number): number {
  return Math.round(10 * value) / 10;
}
