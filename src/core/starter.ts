import type { Failure } from '../protocol/messages.js';
import { backoffMs } from './backoff.js';
import type { Committer } from './committer.js';
import type { LogWatch } from './log-watch.js';
import { nameOf, plain, type Partition } from './partition.js';
import type { Commit, CoreSettings, Ports, Reply } from './ports.js';
import { afterReset, chooseStart, type Log, type Reset, type StartPosition } from './start-position.js';
import type { Timers } from './timers.js';

const FIRST_RETRY_MS = 100;
const LAST_RETRY_MS = 5000;
const SLOW_MS = 10_000;

/** What has been learnt about a partition so far. */
interface Inquiry {
  partition: Partition;
  commit: Commit;
  fromHook?: number;
  topicId?: string;
  log: Log;
}

/** Asks about a group of partitions, and calls back with what went wrong, if anything did. */
type Step = (group: Inquiry[], done: (problem?: string) => void) => void;

/** Gets new partitions ready: runs the hooks, reads their commits and their logs' bounds, and fixes where each starts. */
export class Starter {
  readonly #settings: CoreSettings;
  readonly #ports: Ports;
  readonly #timers: Timers;
  readonly #committer: Committer;
  readonly #logWatch: LogWatch;
  /** In this order, a commit or a hook's offset cannot be newer than the log end that it is compared with. */
  readonly #logSteps: Step[];

  constructor(settings: CoreSettings, ports: Ports, timers: Timers, committer: Committer, logWatch: LogWatch) {
    this.#logWatch = logWatch;
    this.#settings = settings;
    this.#ports = ports;
    this.#timers = timers;
    this.#committer = committer;
    const bounds: (keyof Log)[] = settings.offsetReset === 'latest' ? ['start', 'readable', 'end'] : ['start', 'end'];
    this.#logSteps = bounds.map((bound) =>
      asking<number>(
        (partitions, reply) => ports.kafka.offsets(partitions, bound, reply),
        ({ log }, offset) => (log[bound] = offset),
      ),
    );
  }

  start(partitions: readonly Partition[], ready: (partition: Partition) => void): void {
    const readCommits = asking<Commit>(
      (group, reply) => this.#ports.kafka.committed(group, reply),
      (inquiry, commit) => (inquiry.commit = commit),
    );
    const steps = [this.#onAssigned, this.#topicIds, readCommits, this.#startOffsets, ...this.#logSteps];
    this.#run(partitions.map(inquiryOf), steps, 0, ({ partition, commit, fromHook, topicId, log }) => {
      const start = chooseStart(commit, fromHook, log, this.#settings.offsetReset);
      const from = fromHook ?? (commit.offset >= 0 ? commit.offset : undefined);
      if (!this.#begin(partition, start, from, log)) return;
      if (topicId !== undefined) this.#logWatch.identify(partition, topicId);
      if (start.offset === commit.offset && start.ignored === undefined && fromHook === undefined) {
        partition.committedVersion = partition.tracker.version;
      }
      // "Latest" moves. Unless it is committed first, a crash would skip the records that arrive meanwhile.
      if (this.#settings.offsetReset === 'latest' && start.offset !== from) this.#anchor(partition, ready);
      else ready(partition);
    });
    this.#timers.after(SLOW_MS, () => {
      const late = partitions.filter(({ state }) => state === 'assigning');
      if (late.length > 0) this.#delayed(late, 'a hook or the broker has not answered');
    });
  }

  /** Commits a new position, for whoever has the partition next. */
  reset(partition: Partition, reset: Reset, commitPoint: number, done: (partition: Partition) => void): void {
    this.#run([inquiryOf(partition)], this.#logSteps, 0, ({ log }) => {
      const start = afterReset(reset, commitPoint, log, this.#settings.offsetReset);
      if (this.#begin(partition, start, reset.from, log)) this.#anchor(partition, done);
    });
  }

  #begin(owner: Partition, start: StartPosition | Error, from: number | undefined, log: Log): start is StartPosition {
    const { topic, partition } = owner;
    if (start instanceof Error) {
      const remedy =
        "KAFKA_AUTO_OFFSET_RESET=error forbids choosing one: set the group's offsets, or use earliest or latest";
      this.#ports.emit({ type: 'fatal', message: `${nameOf(owner)} has no position (${start.message}). ${remedy}` });
      return false;
    }
    const { offset, reset, ignored } = start;
    if (reset) this.#ports.emit({ type: 'offset-reset', topic, partition, reason: reset, from, to: offset });
    if (ignored) this.#ports.emit({ type: 'gap-map-ignored', topic, partition, offset, reason: ignored });
    owner.logEnd = log.end;
    owner.startOffset = offset;
    owner.tracker.start(offset, start.leaderEpoch, start.finished);
    return true;
  }

  #anchor(partition: Partition, done: (partition: Partition) => void): void {
    this.#committer.flush([partition], Infinity, (failed) => {
      if (partition.state !== 'assigning') return;
      if (failed.length > 0) this.#anchor(partition, done);
      else done(partition);
    });
  }

  /** Goes through the steps for as long as the partitions are being assigned. */
  #run(all: Inquiry[], steps: readonly Step[], failures: number, done: (inquiry: Inquiry) => void): void {
    const group = all.filter(({ partition }) => partition.state === 'assigning');
    if (group.length === 0) return;
    if (steps.length === 0) {
      group.forEach(done);
      return;
    }
    steps[0](group, (problem) => {
      if (problem === undefined) {
        this.#run(group, steps.slice(1), 0, done);
        return;
      }
      this.#delayed(partitionsOf(group), problem);
      // Halving the group keeps one partition, with no leader perhaps, from holding up the rest.
      const half = Math.ceil(group.length / 2);
      this.#timers.after(backoffMs(failures + 1, FIRST_RETRY_MS, LAST_RETRY_MS, this.#ports.random()), () => {
        this.#run(group.slice(0, half), steps, failures + 1, done);
        this.#run(group.slice(half), steps, failures + 1, done);
      });
    });
  }

  readonly #onAssigned: Step = (group, done) => {
    const partitions = partitionsOf(group);
    this.#ports.threads.hook('onAssigned', partitions, (failure) =>
      done(failure && this.#hookFailed('onAssigned', partitions, failure)),
    );
  };

  /** A partition can start without one: LogWatch asks again. */
  readonly #topicIds: Step = (group, done) => {
    this.#ports.kafka.topicIds([...new Set(partitionsOf(group).map(({ topic }) => topic))], (ids) => {
      if (!(ids instanceof Error)) for (const inquiry of group) inquiry.topicId = ids.get(inquiry.partition.topic);
      done();
    });
  };

  readonly #startOffsets: Step = (group, done) => {
    const unasked = group.filter((inquiry) => !('fromHook' in inquiry));
    let left = unasked.length;
    let problem: string | undefined;
    if (left === 0) done();
    for (const inquiry of unasked) {
      const { partition, commit } = inquiry;
      this.#ports.threads.startOffset(partition, commit.offset < 0 ? undefined : commit.offset, (offset, failure) => {
        if (failure) problem = this.#hookFailed('startOffset', [partition], failure);
        else inquiry.fromHook = offset;
        if (--left === 0) done(problem);
      });
    }
  };

  #hookFailed(hook: string, partitions: readonly Partition[], failure: Failure): string {
    this.#ports.emit({ type: 'hook-failed', hook, partitions: plain(partitions), failure });
    return `${hook} threw`;
  }

  #delayed(partitions: readonly Partition[], reason: string): void {
    this.#ports.emit({ type: 'start-delayed', partitions: plain(partitions), reason });
  }
}

function inquiryOf(owner: Partition): Inquiry {
  const commit = { topic: owner.topic, partition: owner.partition, offset: -1, leaderEpoch: -1, metadata: '' };
  return { partition: owner, commit, log: { start: 0, end: 0, readable: 0 } };
}

function partitionsOf(group: readonly Inquiry[]): Partition[] {
  return group.map(({ partition }) => partition);
}

/** A step that asks the broker one thing about each partition. */
function asking<T>(
  ask: (partitions: Partition[], reply: Reply<T[]>) => void,
  note: (inquiry: Inquiry, answer: T) => void,
): Step {
  return (group, done) =>
    ask(partitionsOf(group), (answers) => {
      if (answers instanceof Error) return done(answers.message);
      group.forEach((inquiry, i) => note(inquiry, answers[i]));
      done();
    });
}
