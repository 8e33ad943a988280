import { nameOf } from '../core/common/index.js';
import { decodeGapMap } from '../core/group/index.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { Happening, RecordEvent } from './history.js';

export interface Expected extends TopicPartition {
  /** The offsets that must run, ascending. */
  offsets: readonly number[];
  /** The hash of a record's lane. Without it, a commit that lists parked keys is judged by its offset alone. */
  hashOf?: (offset: number) => number;
}

/** Each fault that was found, described. Which of them a scenario allows is the scenario's business. */
export interface Faults {
  /** Never finished. */
  lost: string[];
  /** Finished once more. */
  repeated: string[];
  reordered: string[];
  /** Two records of one key ran at once in one member. */
  overlapping: string[];
  /** They did in two members, which a crash-free run allows only after a loss or a drain that ran out. */
  overlappingAcrossMembers: string[];
  backwardCommits: string[];
  /** The offset, or the gap map, covered a record that had not finished. */
  prematureCommits: string[];
  staleStarts: string[];
}

export function noFaults(): Faults {
  return {
    lost: [],
    repeated: [],
    reordered: [],
    overlapping: [],
    overlappingAcrossMembers: [],
    backwardCommits: [],
    prematureCommits: [],
    staleStarts: [],
  };
}

/** What a log with no holes holds, from 0 to each of these ends. */
export function wholeLogs(partitions: readonly TopicPartition[], ends: readonly number[]): Expected[] {
  return partitions.map((partition, i) => ({
    ...partition,
    offsets: Array.from({ length: ends[i] }, (_, offset) => offset),
  }));
}

interface Lane {
  running: RecordEvent[];
  last?: RecordEvent;
  /** The assignment in which `last` started. */
  lastTenure: number;
  highest: number;
}

interface Log {
  name: string;
  expected: readonly number[];
  hashOf?: Expected['hashOf'];
  /** The first expected offset that may not have finished, as an index. */
  checked: number;
  finished: Set<number>;
  lanes: Map<string, Lane>;
  owner?: string;
  /** Counts assignments. */
  tenure: number;
  committed: number;
}

/** Judges a complete history against the guarantees. */
export function checkHistory(history: Iterable<Happening>, expected: readonly Expected[]): Faults {
  const checker = new Checker(expected);
  for (const event of history) checker.take(event);
  return checker.conclude();
}

class Checker {
  readonly #faults = noFaults();
  readonly #logs = new Map<string, Log>();
  /** By frozen member, the threads that have started a record since. */
  readonly #thawed = new Map<string, Set<number>>();

  constructor(expected: readonly Expected[]) {
    for (const each of expected) Object.assign(this.#logOf(each), { expected: each.offsets, hashOf: each.hashOf });
  }

  take(event: Happening): void {
    switch (event.type) {
      case 'start':
        return this.#start(event);
      case 'finish':
      case 'fail':
        return this.#end(event);
      case 'commit':
        return this.#commit(this.#logOf(event), event.offset, event.metadata);
      case 'frozen':
        this.#thawed.set(event.member, new Set());
        return;
      case 'died':
        for (const log of this.#logs.values()) {
          if (log.owner === event.member) log.owner = undefined;
          for (const lane of log.lanes.values())
            lane.running = lane.running.filter(({ member }) => member !== event.member);
        }
        return;
      default:
        for (const log of event.partitions.map((partition) => this.#logOf(partition))) {
          if (event.type === 'sought' || (event.type === 'assigned' && log.owner !== event.member)) log.tenure++;
          if (event.type === 'assigned') log.owner = event.member;
          else if (event.type !== 'sought' && log.owner === event.member) log.owner = undefined;
        }
    }
  }

  conclude(): Faults {
    for (const { name, expected, finished, lanes } of this.#logs.values()) {
      for (const offset of expected) if (!finished.has(offset)) this.#faults.lost.push(`${name}@${offset}`);
      for (const { last, highest } of lanes.values()) {
        // A replay that stops short of the key's latest record has undone it.
        if (last && last.offset < highest)
          this.#faults.reordered.push(`${name}@${last.offset} ran last, after ${highest}`);
      }
    }
    return this.#faults;
  }

  #start(event: RecordEvent): void {
    const log = this.#logOf(event);
    const { member, thread, offset, key } = event;
    const what = (): string => `${log.name}@${offset} in ${member}`;
    const thawed = this.#thawed.get(member);
    // A freeze can fall between a thread's check of the lease and the handler's first line. No check can close that gap.
    const caughtMidStart = thawed !== undefined && !thawed.has(thread);
    thawed?.add(thread);
    if (log.owner !== member) {
      if (!caughtMidStart) this.#faults.staleStarts.push(`${what()}, while ${log.owner ?? 'nobody'} owned it`);
      return;
    }
    if (key === null) return;

    const lane = log.lanes.get(key) ?? { running: [], lastTenure: 0, highest: -1 };
    log.lanes.set(key, lane);
    for (const other of lane.running) {
      const faults = other.member === member ? this.#faults.overlapping : this.#faults.overlappingAcrossMembers;
      faults.push(`${what()}, while ${other.offset} ran in ${other.member}`);
    }
    const wentBack = lane.lastTenure === log.tenure && offset < (lane.last?.offset ?? -1);
    const wasOvertaken = offset < lane.highest && !log.finished.has(offset);
    if (wentBack || wasOvertaken) this.#faults.reordered.push(`${what()}, after ${lane.highest}`);
    lane.running.push(event);
    lane.last = event;
    lane.lastTenure = log.tenure;
    lane.highest = Math.max(lane.highest, offset);
  }

  #end(event: RecordEvent): void {
    const log = this.#logOf(event);
    const lane = event.key === null ? undefined : log.lanes.get(event.key);
    if (lane)
      lane.running = lane.running.filter(({ member, offset }) => member !== event.member || offset !== event.offset);
    if (event.type === 'fail') return;
    if (log.finished.has(event.offset)) this.#faults.repeated.push(`${log.name}@${event.offset} in ${event.member}`);
    log.finished.add(event.offset);
  }

  #commit(log: Log, offset: number, metadata: string): void {
    const { name, expected, finished, hashOf } = log;
    if (offset < log.committed) this.#faults.backwardCommits.push(`${name} from ${log.committed} to ${offset}`);
    log.committed = offset;
    while (log.checked < expected.length && finished.has(expected[log.checked])) log.checked++;
    const map = decodeGapMap(offset, metadata);
    const known = map.parked.length === 0 || hashOf ? map : undefined;
    const parked = new Map(known?.parked.map((key) => [key.hash, key.offset]));
    const top = known?.finished.at(-1)?.[1] ?? known?.position ?? offset;
    const ranges = [[0, known?.position ?? offset], ...(known?.finished ?? [])];
    for (let at = log.checked, range = 0; at < expected.length && expected[at] < top; at++) {
      if (finished.has(expected[at])) continue;
      while (ranges[range][1] <= expected[at]) range++;
      const parkedAt = parked.size > 0 && hashOf ? parked.get(hashOf(expected[at])) : undefined;
      if (parkedAt === undefined ? expected[at] >= ranges[range][0] : expected[at] < parkedAt) {
        this.#faults.prematureCommits.push(`${name} at ${offset} covers ${expected[at]}`);
        return;
      }
    }
  }

  #logOf(partition: TopicPartition): Log {
    const name = nameOf(partition);
    let log = this.#logs.get(name);
    if (!log) {
      log = { name, expected: [], checked: 0, finished: new Set(), lanes: new Map(), tenure: 0, committed: -1 };
      this.#logs.set(name, log);
    }
    return log;
  }
}
