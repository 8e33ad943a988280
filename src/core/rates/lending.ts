import { LOWER_SHARE, nameOf, type Commit, type Ports } from '../common/index.js';
import { BEATS, rateNoteOf, type Partition, type RateNote } from '../group/index.js';
import type { TopicPartition } from '../../protocol/messages.js';
import { divide, sum } from './divide.js';

/** The notes are read this often, and more often while this member waits for a larger share. */
const READ_MS = 250;
const EAGER_READ_MS = 50;
/** Many partitions make a long answer. */
const READ_MS_EACH = 1;
const SLOWEST_READ_MS = 1000;
const BEAT_MS = 1000;
/**
 * A note whose beat has stopped, or is missing, means the even share. Its owner gives up what it has borrowed before the
 * others count it so, and takes back what it has lent only after they have.
 */
const GIVES_UP_MS = 3000;
const SILENT_MS = 4500;
const TAKES_BACK_MS = 6000;
/** It is never lent, so that a quiet partition's first record need not wait for the group. */
const KEPT_SHARE = 0.02;
/** A change of less than this part of the limit waits for the next beat. */
const SMALL_CHANGE = 0.01;

export interface Holder extends TopicPartition {
  route: number;
  priority: number;
}

/** A partition of the group, and its last note that was read. */
interface Account extends Holder {
  note?: RateNote;
  /** When that note's beat was first asked for. */
  beatAtMs: number;
}

/**
 * Moves a limit to the partitions that need it. Each partition's commit says what part it holds and wants. Every member
 * reads them all, and works out the same division. It gives back at once, takes only what the notes leave free, and uses
 * only what it has read back. So the members together keep to the limit, and none of them calls another.
 */
export class Lending {
  readonly #ports: Ports;
  readonly #commitSoon: () => void;
  #accounts = new Map<string, Account>();
  /** This member's partitions, and the part of the limit that each could use. */
  #wants: ReadonlyMap<Partition, number> = new Map();
  /** What all notes add up to, if that is more than the limit, as it can be for a moment. */
  #overdrawn = 1;
  #eager = false;
  #reading = false;
  #readAtMs = -Infinity;
  #beatAtMs = -Infinity;

  constructor(ports: Ports, commitSoon: () => void) {
    this.#ports = ports;
    this.#commitSoon = commitSoon;
  }

  setPartitions(holders: readonly Holder[]): void {
    const known = this.#accounts;
    this.#accounts = new Map(
      holders.map((each) => [nameOf(each), known.get(nameOf(each)) ?? { ...each, beatAtMs: -Infinity }]),
    );
  }

  /** The part of the limit that these partitions of this member's may use. */
  shareOf(partitions: readonly Partition[], nowMs: number): number {
    const even = 1 / this.#accounts.size;
    let [read, written] = [0, 0];
    for (const partition of partitions) {
      const account = this.#accounts.get(nameOf(partition));
      // One that is newer than the count has no share yet.
      if (!account) continue;
      const silentMs = account.note ? nowMs - account.beatAtMs : Infinity;
      const holds = (note: RateNote | undefined): number =>
        !note || silentMs >= TAKES_BACK_MS ? even : silentMs >= GIVES_UP_MS ? Math.min(even, note.holds) : note.holds;
      read += holds(account.note);
      written += holds(partition.rate);
    }
    return Math.min(read, written) / this.#overdrawn;
  }

  tick(wants: ReadonlyMap<Partition, number>, nowMs: number): void {
    this.#wants = wants;
    const more = sum([...wants].map(([{ rate }, part]) => Math.max(0, part - 2 * (rate?.wants ?? 0))));
    const { size } = this.#accounts;
    const usualMs = Math.min(SLOWEST_READ_MS, Math.max(READ_MS, size * READ_MS_EACH));
    const intervalMs = this.#eager || more > SMALL_CHANGE ? (usualMs * EAGER_READ_MS) / READ_MS : usualMs;
    if (this.#reading || wants.size === 0 || size === 0 || nowMs - this.#readAtMs < intervalMs) return;
    this.#reading = true;
    this.#readAtMs = nowMs;
    let left = size;
    let whole = true;
    this.#ports.kafka.committed([...this.#accounts.values()], (accounts, commits) => {
      commits.forEach((commit, i) => {
        if (commit instanceof Error) whole = false;
        else take(accounts[i], commit, nowMs);
      });
      if ((left -= accounts.length) > 0) return;
      this.#reading = false;
      if (whole && this.#ports.nowMs() - nowMs < GIVES_UP_MS) this.#settle(nowMs);
    });
  }

  #settle(nowMs: number): void {
    const accounts = [...this.#accounts.values()];
    const even = 1 / accounts.length;
    const own = new Map([...this.#wants.keys()].map((partition) => [nameOf(partition), partition]));
    const rows = accounts.map((account) => {
      const note = nowMs - account.beatAtMs < SILENT_MS ? account.note : undefined;
      const partition = own.get(nameOf(account));
      const ours = partition?.state === 'active' ? partition : undefined;
      const wants = ours ? (this.#wants.get(ours) ?? 0) : note?.wants;
      return { account, ours, holds: note?.holds ?? even, wants, due: even };
    });
    const heard = rows.filter(({ wants }) => wants !== undefined);
    const total = heard.length * even;
    const lent = (1 - KEPT_SHARE) * total;
    // Routes count alike, however many partitions they have.
    const busy = new Map<number, number>();
    for (const { account, wants = 0 } of heard)
      if (wants > 0) busy.set(account.route, (busy.get(account.route) ?? 0) + 1);
    const claims = heard.map(({ account: { priority, route }, wants = 0 }) => ({
      priority,
      wants,
      weight: 1 / (busy.get(route) ?? 1),
    }));
    const given = divide(lent, LOWER_SHARE * total, claims);
    const spare = (total - sum(given)) / heard.length;
    heard.forEach((row, i) => (row.due = given[i] + spare));

    const held = sum(rows.map(({ holds }) => holds));
    this.#overdrawn = Math.max(1, held);
    // A member moves shares among its own partitions as it likes, so only their sum has to wait for the others.
    const mine = rows.filter(({ ours }) => ours);
    const due = sum(mine.map((row) => row.due));
    const has = Math.min(sum(mine.map(({ holds }) => holds)), sum(mine.map(({ ours }) => ours?.rate?.holds ?? even)));
    const othersLack = sum(rows.map((row) => (row.ours ? 0 : Math.max(0, row.due - row.holds))));
    const takes = due > has ? (Math.max(0, 1 - held) * (due - has)) / (due - has + othersLack) : 0;
    const holds = Math.min(due, has + takes);
    this.#eager = due - has > SMALL_CHANGE;

    const beats = nowMs - this.#beatAtMs >= BEAT_MS;
    let change = 0;
    for (const { ours, account, wants = 0, due: its } of mine) {
      if (!ours) continue;
      const beat = ours.rate ? ours.rate.beat + Number(beats) : (account.note?.beat ?? 0) + 1;
      ours.rate = { holds: (holds * its) / due, wants, beat: beat % BEATS };
      const { note } = account;
      change += note ? Math.abs(ours.rate.holds - note.holds) + Math.abs(wants - note.wants) / 4 : 1;
    }
    if (!beats && change <= SMALL_CHANGE) return;
    if (beats) this.#beatAtMs = nowMs;
    for (const { ours } of mine) ours?.tracker.touch();
    this.#commitSoon();
  }
}

function take(account: Account, commit: Commit | undefined, askedAtMs: number): void {
  const note = commit && rateNoteOf(commit.metadata);
  if (note?.beat !== account.note?.beat) account.beatAtMs = askedAtMs;
  account.note = note;
}
