import assert from 'node:assert/strict';
import type {
  Commit,
  CommitResult,
  GroupIdentity,
  Output,
  Transaction,
  TransactionEnd,
  TransactionPort,
} from '../../src/core/common/index.js';
import type { Entry } from './log.js';
import type { Member } from './member.js';
import { SESSION_MS } from './plan.js';
import type { World } from './world.js';

/** The broker aborts a transaction that has been open for this long. It outlasts a session, so a new owner meets one. */
const TIMEOUT_MS = 2 * SESSION_MS;
const REQUEST_TIMEOUT_MS = 300;
export const EVENT_BYTES = 300;

/** What a call has produced for one record, or that record's dead letter. */
export interface SimEvent {
  entry: Entry;
  /** Its call has finished, in its thread. */
  finished: boolean;
}

export interface SimOutput extends Output {
  events: SimEvent[];
}

export function outputOf(events: SimEvent[]): SimOutput | undefined {
  return events.length > 0 ? { events, bytes: events.length * EVENT_BYTES } : undefined;
}

interface Open {
  events: SimEvent[];
  commits: readonly Commit[];
}

/** The transaction coordinator, and what a reader with `read_committed` sees. */
export class TransactionLog {
  readonly read: SimEvent[] = [];
  readonly #world: World;
  readonly #open = new Set<Open>();

  constructor(world: World) {
    this.#world = world;
  }

  /** Whoever asks for its commit has to wait. */
  isPending(partition: number): boolean {
    return [...this.#open].some(({ commits }) => commits.some((commit) => commit.partition === partition));
  }

  begin(events: SimEvent[]): Open {
    const open = { events, commits: [] };
    this.#open.add(open);
    this.#world.loop.after(TIMEOUT_MS, () => this.abort(open) && this.#world.note('transaction-timed-out', ''));
    return open;
  }

  /** The membership is checked now, and not again at the end. */
  addOffsets(open: Open, member: GroupIdentity, commits: readonly Commit[]): CommitResult {
    if (!this.#open.has(open)) return 'unreachable';
    const refusal = this.#world.coordinator.check(member, commits).find((result) => result !== 'ok');
    if (!refusal) open.commits = commits;
    return refusal ?? 'ok';
  }

  commit(open: Open, stored: () => void): boolean {
    if (!this.#open.delete(open)) return false;
    this.read.push(...open.events);
    for (const commit of open.commits) this.#world.coordinator.store(commit);
    if (open.commits.length > 0) stored();
    return true;
  }

  abort(open: Open): boolean {
    return this.#open.delete(open);
  }

  /** The topic's commits have gone with it. */
  forgetOffsets(): void {
    for (const open of this.#open) open.commits = [];
  }
}

/** A model of src/kafka/transactor.ts. */
export class Transactor implements TransactionPort {
  readonly #world: World;
  readonly #member: Member;
  #busy = false;

  constructor(world: World, member: Member) {
    this.#world = world;
    this.#member = member;
  }

  commit({ outputs, commits, member: identity, stands }: Transaction, done: (end: TransactionEnd) => void): void {
    const world = this.#world;
    const { transactions: log, random } = world;
    const { kafka } = this.#member;
    assert(!this.#busy, 'two transactions were in flight');
    this.#busy = true;
    const open = log.begin((outputs as SimOutput[]).flatMap(({ events }) => events));
    const stored = kafka.watchStrays(commits);
    // Each step goes through the main thread, which may be frozen.
    const step = <T>(serve: () => T, next: (answer: T) => void) =>
      kafka.group.request(serve, (answer) => this.#member.tell(() => next(answer)));
    const end = (ending: TransactionEnd) => {
      this.#busy = false;
      done(ending);
    };
    const abort = (ending: TransactionEnd) => {
      // The next epoch aborts it, some time after the core has heard.
      kafka.group.request(
        () => log.abort(open),
        () => undefined,
      );
      this.#member.tell(() => end(ending));
    };
    const sendEnd = () => {
      if (!world.strikes('commit'))
        return step(
          () => log.commit(open, stored),
          (committed) => end(committed ? { outcome: 'committed' } : { outcome: 'unknown', detail: 'fenced' }),
        );
      // It is lost, or its answer is, or it comes late: before the new epoch, or after it.
      world.loop.after(random.pick([0, Infinity, random.between(0, 2 * REQUEST_TIMEOUT_MS)]), () => {
        if (log.commit(open, stored)) world.reached.add('unanswered-commit');
      });
      const settle = () =>
        step(
          () => log.abort(open) && world.reached.add('unanswered-abort'),
          () => end({ outcome: 'unknown', detail: 'no answer' }),
        );
      this.#member.tell(settle, REQUEST_TIMEOUT_MS);
    };
    const sendOffsets = () =>
      step(
        () => log.addOffsets(open, identity, commits),
        (result) => (result === 'ok' ? sendEnd() : abort({ outcome: 'aborted', result, detail: '' })),
      );

    if (identity.memberId === '' || identity.generation <= 0)
      return abort({ outcome: 'aborted', result: 'stale', detail: '' });
    const slowMs = world.strikes('request') ? random.between(0, SESSION_MS) : 0;
    this.#member.tell(
      () => {
        if (world.strikes('commit')) return abort({ outcome: 'aborted', result: 'unreachable', detail: '' });
        if (!stands()) return abort({ outcome: 'aborted', result: 'stale', detail: '' });
        if (open.events.length === 0 || !world.strikes('refusal')) return sendOffsets();
        abort({ outcome: 'refused', detail: 'an event was refused' });
      },
      slowMs + random.between(0, world.plan.networkMs),
    );
  }
}

/** `due` are the records that must have had their event, by partition. Gives what is wrong. */
export function judgeEvents(world: World, due: readonly (readonly Entry[])[]): string[] {
  const faults: string[] = [];
  const seen = new Set<Entry>();
  const lastOfLane = new Map<string, Entry>();
  for (const { entry, finished } of world.transactions.read) {
    const { partition, offset } = entry;
    // A seek repeats records by design, and after a truncation Kafka itself has lost some.
    const mayRepeat = world.rewound.has(partition) || world.logs[partition].rewrites > 0;
    const lane = world.laneOf(entry);
    const last = lastOfLane.get(`${partition} ${lane}`);
    if (!finished) faults.push(`${partition}@${offset} has an event of a failed attempt`);
    if (seen.has(entry) && !mayRepeat) faults.push(`${partition}@${offset} has two events`);
    const folds = world.routeOf(partition).batch?.keep === 'last';
    if (last && last.offset > offset && !mayRepeat && !folds)
      faults.push(`${partition}@${offset} came after ${last.offset}`);
    if (lane !== null) lastOfLane.set(`${partition} ${lane}`, entry);
    seen.add(entry);
  }
  for (const entry of due.flat()) {
    if (seen.has(entry) || world.discarded.has(entry)) continue;
    const { batch } = world.routeOf(entry.partition);
    // A newer record of its key may have stood for it, and may have been discarded or deleted.
    const newer = (other: Entry) => other.offset > entry.offset && world.sameLane(other, entry);
    const superseded =
      batch?.keep === 'last' && ([...seen, ...world.discarded].some(newer) || world.logs[entry.partition].rewrites > 0);
    if (!superseded) faults.push(`${entry.partition}@${entry.offset} has no event`);
  }
  return faults;
}
