import { NONE } from '../../protocol/slab.js';
import { plain, type Ports } from '../common/index.js';
import { callsForSearch, SEARCH_DEATHS, type Deaths, type Partition, type Suspect } from '../group/index.js';
import { Fence } from './fence.js';
import type { CrashHost, CrashRoute } from './host.js';

/** A search holds up the whole worker, so it gets this long, and twice as long after each further death. */
const SEARCH_MS = 20_000;
const LONGEST_SEARCH_MS = 600_000;
/** Without a dead-letter topic, the worker stays up this long between a suspect's attempts. */
const FIRST_REST_MS = 30_000;
const LONGEST_REST_MS = 600_000;
/** So many in a row beside a resting suspect are another record's doing. Finding one in another partition takes fewer. */
const UNEXPLAINED_DEATHS = 6;
/** A parked key's records are not announced. One that has finished so many has passed what was under way. */
const PARKED_RECORDS = 256;
/** How often a commit says how long this owner has lived, and for how long while records run together. */
const LIFE_INTERVAL_MS = 500;
const LONGEST_TOLD_MS = 60_000;

export interface SuspectSnapshot {
  offset: number;
  crashes: number;
  /** Until it runs alone again. */
  retryInMs: number;
}

/** One partition whose last owner did not leave cleanly, until it has got past what that one had under way. */
export class Inquiry {
  readonly partition: Partition;
  readonly route: CrashRoute;
  /** A call that lasts this long is not what ended the last owner. */
  readonly harmlessMs: number;

  readonly #host: CrashHost;
  readonly #ports: Ports;
  /** What the last owner may have had under way lies below this, and all that it can have seen below the log's end. */
  readonly #doubtful: number;
  readonly #logEnd: number;
  #deaths: Deaths;
  #livedMs = 0;
  #searchLeftMs = 0;
  /** For now: a record that waits behind a failing one is tried when that has gone. */
  #allTried = false;
  #fenceLeftMs: number;
  #fence: Fence | undefined;
  /** The suspect, once it is in memory. */
  #accused: { id: number; dueAtMs: number } | undefined;
  /** Of a suspect that has made way. The records below it have run since it was found, and go first. */
  #formerOffset = -1;
  /** The suspect is being dead-lettered. `version` is the first that no longer names it. */
  #leaving: { sinceMs: number; version: number } | undefined;

  constructor(partition: Partition, deaths: Deaths, fenceMs: number, host: CrashHost, ports: Ports) {
    this.partition = partition;
    this.route = host.routeOf(partition);
    this.#host = host;
    this.#ports = ports;
    this.#deaths = deaths;
    partition.tracker.parked.fence = this.#suspectFence;
    this.#doubtful = deaths.fence;
    this.#logEnd = partition.logEnd;
    this.#fenceLeftMs = fenceMs;
    this.harmlessMs = 2 * (deaths.lifeMs + LIFE_INTERVAL_MS);
    if (!callsForSearch(deaths)) return;
    const { count, suspect } = deaths;
    this.#searchLeftMs = Math.min(LONGEST_SEARCH_MS, SEARCH_MS * 2 ** (suspect ? 0 : count - SEARCH_DEATHS));
    if (!suspect) this.#tellOfSearch();
  }

  get over(): boolean {
    return this.partition.state !== 'active' || this.partition.deaths === undefined;
  }

  get searching(): boolean {
    return this.#searchLeftMs > 0;
  }

  get crashes(): number {
    return this.#deaths.suspect?.crashes ?? 0;
  }

  get lifeMs(): number {
    return this.#deaths.lifeMs;
  }

  /** One more crash would make it a dead letter. */
  get lastChance(): boolean {
    return this.crashes > 0 && this.crashes + 1 >= this.#mostCrashes;
  }

  describe(nowMs: number): SuspectSnapshot | undefined {
    const { suspect } = this.#deaths;
    if (!suspect || !this.#accused || this.#accused.dueAtMs === Infinity) return undefined;
    return { offset: suspect.offset, crashes: suspect.crashes, retryInMs: Math.max(0, this.#accused.dueAtMs - nowMs) };
  }

  /** Whether nothing else may start. */
  wantsAlone(nowMs: number): boolean {
    return !this.#cannotRun && (this.#accused ? nowMs >= this.#accused.dueAtMs : this.searching && !this.#allTried);
  }

  /** Until a commit shows that its suspect has gone, another such record would bring the next owner back to this one. */
  awaitsCommit(sinceMs: number): boolean {
    const leaving = this.#leaving;
    return leaving !== undefined && leaving.sinceMs > sinceMs && this.partition.committedVersion < leaving.version;
  }

  /** Returns true when its suspect has just been found to be what ended the last owner, and will not run soon. */
  tick(nowMs: number, elapsedMs: number): boolean {
    if (this.#cannotRun) return false;
    this.#live(nowMs, elapsedMs);
    const { suspect } = this.#deaths;
    if (!suspect?.crashes) {
      if (!this.#allTried) this.#searchLeftMs -= elapsedMs;
      this.#allTried = this.searching && this.#nothingToTry();
      if (this.#deaths.count > 0 && this.#isPast()) this.clear();
    } else if (!this.#accused) {
      this.#searchLeftMs -= elapsedMs;
      return this.#findSuspect(suspect, nowMs);
    } else if (this.#host.offsetOf(this.partition, this.#accused.id) !== suspect.offset) {
      const version = this.acquit();
      if (this.#leaving) this.#leaving.version = version;
      this.clear();
    } else if (this.route.standingOf(this.#accused.id) === 'stuck' && suspect.state === 'held') {
      // A skip is writing its dead letter.
      this.#accused.dueAtMs = Infinity;
    }
    return false;
  }

  /** While records run alone, each is announced by itself. */
  liftFence(): void {
    this.partition.tracker.fence = Infinity;
  }

  /** Only while the worker runs records together. */
  moveFence(elapsedMs: number): void {
    const { tracker, startOffset } = this.partition;
    const { count, suspect } = this.#deaths;
    if (tracker.next > startOffset && !this.#host.isPaused(this.partition)) this.#fenceLeftMs -= elapsedMs;
    const fenced = this.#fenceLeftMs > 0 && tracker.edge < this.#reachable(this.#logEnd);
    const fence = (this.#fence = fenced ? (this.#fence ?? new Fence(this.partition, this.#doubtful)) : undefined);
    const searching = this.searching && !this.#allTried;
    if (!searching) fence?.tick((offset) => this.write({ fence: offset }));
    tracker.fence = Math.min(fence?.offset ?? Infinity, this.#suspectFence);
    if (searching) tracker.fence = 0;
    if (!fenced && count === 0 && !suspect) this.partition.noteDeaths(undefined);
  }

  /** The record that is to run alone next, or NONE if there is none yet. */
  nextRecord(): number {
    const { partition, route } = this;
    const { tracker } = partition;
    if (this.crashes > 0)
      return this.#accused && route.standingOf(this.#accused.id) === 'held' ? this.#accused.id : NONE;
    const isFree = (id: number): boolean => route.standingOf(id) === 'free';
    const ids = this.#formerOffset < 0 ? [] : [...tracker.admittedIds(), ...tracker.parked.ids()];
    const below = ids.find((id) => tracker.offsetOf(id) < this.#formerOffset && isFree(id));
    if (below !== undefined) return below;
    // One that an earlier owner has seen fail has not ended that process.
    const isLikely = (id: number): boolean => isFree(id) && !this.#host.failedEarlier(id);
    const listed = [...tracker.admittedIds()].find(isLikely);
    if (listed !== undefined) return listed;
    for (let id = tracker.waiting; tracker.edge < this.#doubtful && route.admitNext(partition); id = tracker.waiting)
      if (isLikely(id)) return id;
    const parked = [...tracker.parked.ids()];
    const other = parked.find(isLikely) ?? [...tracker.admittedIds(), ...parked].find(isFree);
    // Outsized later records may hold the memory that the parked keys need, so they run too.
    if (other === undefined && this.#host.isFull(partition)) route.admitNext(partition);
    return other ?? NONE;
  }

  /** Puts a change in the next commit, and returns the version that has it. */
  write(change: Partial<Deaths>): number {
    this.partition.noteDeaths((this.#deaths = { ...this.#deaths, ...change }));
    this.partition.tracker.parked.fence = this.#suspectFence;
    this.partition.tracker.touch();
    this.#host.commitSoon();
    return this.partition.tracker.version;
  }

  /** The record has run alone, and the process has lived. Returns as `write` does. */
  acquit(): number {
    this.#accused = undefined;
    return this.write({ suspect: undefined });
  }

  /** The record has not run after all. Returns as `write` does. */
  postpone(id: number, nowMs: number): number {
    const { suspect } = this.#deaths;
    if (suspect && this.#accused) {
      // A pause keeps it waiting by itself, and it is to run when that ends.
      this.#accused.dueAtMs = nowMs + (this.#host.isPaused(this.partition) ? 0 : 4 * FIRST_REST_MS);
      return this.write({ suspect: { ...suspect, state: 'held' } });
    }
    this.route.release(id);
    return this.acquit();
  }

  /** The deaths so far are explained, or were not this partition's doing. */
  clear(): void {
    if (this.crashes === 0 || this.#accused) this.#searchLeftMs = 0;
    this.write({ count: 0, lifeMs: this.crashes > 0 ? this.lifeMs : 0 });
  }

  #tellOfSearch(): void {
    this.#ports.emit({ type: 'crash-search', ...plain([this.partition])[0], offset: this.partition.startOffset });
  }

  #live(nowMs: number, elapsedMs: number): void {
    if (!this.wantsAlone(nowMs) && (this.#deaths.count === 0 || this.#livedMs >= LONGEST_TOLD_MS)) return;
    this.#livedMs += elapsedMs;
    if (this.#livedMs >= this.lifeMs + LIFE_INTERVAL_MS) this.write({ lifeMs: this.#livedMs });
  }

  get #cannotRun(): boolean {
    return this.#host.isPaused(this.partition) || (this.searching && this.#host.isStarved(this.partition));
  }

  /** A second such record behind the suspect would end the worker before anybody could skip the first. */
  get #suspectFence(): number {
    const { suspect, suspectRan } = this.#deaths;
    return suspect?.crashes && suspectRan === false && this.#mostCrashes === Infinity ? suspect.offset + 1 : Infinity;
  }

  /** The death that led to the search counts as an attempt too. One alone may be a kill from outside. */
  get #mostCrashes(): number {
    return Math.max(2, (this.route.maxAttempts ?? Infinity) - 1);
  }

  #findSuspect({ offset, crashes }: Suspect, nowMs: number): boolean {
    const { partition, route } = this;
    const { tracker } = partition;
    this.liftFence();
    while (tracker.edge <= offset && route.admitNext(partition));
    const id = [...tracker.parked.ids(), ...tracker.admittedIds()].find((each) => tracker.offsetOf(each) === offset);
    if (id === undefined || route.standingOf(id) !== 'free') {
      const unread = tracker.parked.all().some(({ behind, readFrom }) => behind && readFrom <= offset);
      const mayCome = id === undefined && (unread || tracker.edge < this.#reachable(offset + 1));
      if (!mayCome || !this.searching) this.acquit();
      return false;
    }
    const spent = crashes >= this.#mostCrashes;
    const rests = this.#mostCrashes === Infinity && crashes > 1;
    const { suspectRan = false, count } = this.#deaths;
    const unexplained = rests && this.#deaths.suspectRan === false;
    if (unexplained && count >= UNEXPLAINED_DEATHS) {
      // A commit names one suspect, so this one makes way. It is found again when its turn comes.
      this.#formerOffset = offset;
      this.acquit();
      this.#tellOfSearch();
      return false;
    }
    route.hold(id);
    route.accuse(id, crashes);
    const retryInMs = spent ? undefined : rests ? Math.min(LONGEST_REST_MS, FIRST_REST_MS * 2 ** (crashes - 2)) : 0;
    this.#accused = { id, dueAtMs: nowMs + (retryInMs ?? Infinity) };
    this.#ports.emit({
      type: 'record-crashed',
      ...plain([partition])[0],
      offset,
      crashes,
      counted: suspectRan,
      retryInMs,
    });
    if (spent) {
      this.#leaving = { sinceMs: nowMs, version: Infinity };
      route.deadLetter(id, crashes + 1);
    }
    if (unexplained) this.#searchLeftMs = 0;
    else if (retryInMs !== 0) this.clear();
    return retryInMs !== 0 && suspectRan;
  }

  /** Whether all that may have been under way has finished or failed here. */
  #isPast(): boolean {
    const { tracker } = this.partition;
    if (tracker.edge < this.#reachable(this.#doubtful)) return false;
    for (const id of tracker.admittedIds()) {
      if (tracker.offsetOf(id) >= this.#doubtful) break;
      if (this.route.standingOf(id) !== 'stuck') return false;
      // It may have run as soon as the failing one before it had gone.
      if (this.route.failuresOf(id) === 0 && this.#livedMs < LONGEST_TOLD_MS) return false;
    }
    const enough = this.#fenceLeftMs > 0 ? PARKED_RECORDS : 1;
    return tracker.parked.all().every(({ failure, finishes }) => failure?.here !== undefined || finishes >= enough);
  }

  #nothingToTry(): boolean {
    const { tracker } = this.partition;
    if (tracker.edge < this.#reachable(this.#doubtful)) return false;
    for (const id of tracker.admittedIds()) {
      if (tracker.offsetOf(id) >= this.#doubtful) break;
      if (this.route.standingOf(id) === 'free') return false;
    }
    const isOver = (id: number | undefined): boolean => id !== undefined && this.route.standingOf(id) !== 'free';
    return tracker.parked.all().every(({ oldest, failure }) => failure?.here !== undefined || isOver(oldest));
  }

  #reachable(offset: number): number {
    const { readableEnd, tracker } = this.partition;
    return Math.min(offset, this.#logEnd, tracker.notDueFrom, readableEnd < 0 ? Infinity : readableEnd);
  }
}
