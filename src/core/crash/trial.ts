import type { Suspect } from '../group/index.js';
import type { CrashHost } from './host.js';
import type { Inquiry } from './inquiry.js';

/** For a commit or a thread. Past it, the other records go on. */
export const PATIENCE_MS = 30_000;
/** An owner has outlived the earlier ones when it has lasted twice as long, and this much more. */
const MARGIN_MS = 3000;

/** One record's run with nothing else in the process. A commit names it first, so that the next owner can charge it. */
export class Trial {
  readonly inquiry: Inquiry;

  readonly #host: CrashHost;
  readonly #id: number;
  readonly #offset: number;
  readonly #failures: number;
  readonly #outlivedMs: number;
  #step: 'announcing' | 'waiting' | 'running' = 'announcing';
  #announced: { state: Suspect['state']; version: number };
  #sinceMs: number;

  constructor(inquiry: Inquiry, id: number, host: CrashHost, nowMs: number) {
    this.inquiry = inquiry;
    this.#host = host;
    this.#id = id;
    this.#offset = inquiry.partition.tracker.offsetOf(id);
    this.#failures = inquiry.route.failuresOf(id);
    this.#outlivedMs = 2 * inquiry.lifeMs + MARGIN_MS;
    this.#sinceMs = nowMs;
    inquiry.route.hold(id);
    // A kill from outside looks like a crash. So the last attempt waits, idle, for as long as another kill would take.
    this.#announced = this.#announce(inquiry.lastChance ? 'waiting' : 'running');
  }

  /** Once it is over, returns the version of the commit that says so. */
  tick(nowMs: number): number | undefined {
    const { inquiry } = this;
    const { partition, route } = inquiry;
    if (partition.state !== 'active') return 0;
    if (this.#host.offsetOf(partition, this.#id) !== this.#offset) return inquiry.acquit();
    const standing = route.standingOf(this.#id);
    const forMs = nowMs - this.#sinceMs;
    if (standing === 'sent') {
      const mostMs = inquiry.crashes > 0 ? Math.max(PATIENCE_MS, this.#outlivedMs) : inquiry.harmlessMs;
      return forMs >= mostMs || (inquiry.crashes === 0 && !inquiry.searching) ? inquiry.acquit() : undefined;
    }
    const taken = standing === 'other' || (standing !== 'held' && this.#step !== 'running');
    if (taken || route.failuresOf(this.#id) > this.#failures) return inquiry.acquit();
    if (standing !== 'held') {
      // It came back without having started.
      route.hold(this.#id);
      this.#moveTo('announcing', nowMs);
    } else if (this.#host.isPaused(partition) || (this.#step === 'announcing' && forMs >= PATIENCE_MS)) {
      return inquiry.postpone(this.#id, nowMs);
    } else if (this.#step === 'waiting') {
      if (forMs < this.#outlivedMs) return undefined;
      this.#announced = this.#announce('running');
      this.#moveTo('announcing', nowMs);
    } else if (partition.committedVersion >= this.#announced.version) {
      if (this.#announced.state === 'waiting') this.#moveTo('waiting', nowMs);
      else if (route.start(this.#id)) this.#moveTo('running', nowMs);
    }
    return undefined;
  }

  #moveTo(step: 'announcing' | 'waiting' | 'running', nowMs: number): void {
    this.#step = step;
    this.#sinceMs = nowMs;
  }

  #announce(state: Suspect['state']): { state: Suspect['state']; version: number } {
    const suspect = { offset: this.#offset, crashes: this.inquiry.crashes, state };
    return { state, version: this.inquiry.write({ suspect }) };
  }
}
