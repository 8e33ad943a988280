const FIRST_LIMIT = 4;
/** It aims at this many times the dependency's own latency. That keeps it full, with a short queue. */
const HEADROOM = 1.3;
/** Smaller differences in latency are noise. */
const NOISE_MS = 0.5;
const LEAST_WINDOW_MS = 200;
const LEAST_SAMPLES = 10;
/** A window stays open until its mean latency is known to within this share, but no longer than that. */
const PRECISION = 0.06;
const PATIENCE_MS = 3000;
/** How often it halves the limit for a moment, to see whether what it takes for the dependency's own latency has a queue in it. */
const PROBE_INTERVAL_MS = 20_000;
/** After failures it holds the limit for a while, and then tries a little more. Each step that works doubles the next. */
const HOLD_MS = 3000;
const SMALLEST_STEP = 0.03;
const BACK_OFF = 0.7;
/** Beyond the usual, this share of the calls may fail before that is taken for overload. */
const FAILURE_MARGIN = 0.05;
/** The usual share is that of about so many calls, and can be no larger than that. */
const USUAL_CALLS = 100;
const MOST_USUAL = 0.3;

/** The calls that have started under the present limit, and have ended. */
interface Window {
  readonly sinceMs: number;
  successes: number;
  latencySumMs: number;
  squaresSum: number;
  failures: number;
  /** Records have waited for the limit. */
  full: boolean;
}

/**
 * Finds how many calls a dependency can take at once. Beyond that a dependency queues, so latency grows with no more
 * throughput, or else it fails. Latency comes from successes only, because failures are fast.
 */
export class AutoConcurrency {
  limit: number;

  readonly #most: number;
  #window = openWindow(0);
  /** The latency with no queue, as far as it has been seen. */
  #baseMs = Infinity;
  /** The window before this one. */
  #last = { limit: 0, latencyMs: Infinity };
  /** Where the limit began to fall. */
  #peak = { limit: 0, latencyMs: Infinity };
  /** The share of calls that fail whatever the limit. */
  #usualFailures = 0;
  /** The largest share by which the limit may next grow. */
  #step = 1;
  #holdUntilMs = 0;
  #probeAtMs: number | undefined;
  #beforeProbe: number | undefined;

  constructor(most: number) {
    this.#most = most;
    this.limit = Math.min(FIRST_LIMIT, most);
  }

  noteFull(): void {
    this.#window.full = true;
  }

  succeeded(startedAtMs: number, durationMs: number): void {
    if (startedAtMs < this.#window.sinceMs) return;
    this.#window.successes++;
    this.#window.latencySumMs += durationMs;
    this.#window.squaresSum += durationMs ** 2;
  }

  /** Only a record's first failure: one key that goes on failing says nothing of the load. */
  failed(startedAtMs: number): void {
    if (startedAtMs >= this.#window.sinceMs) this.#window.failures++;
  }

  tick(nowMs: number): void {
    const { sinceMs, successes, latencySumMs, squaresSum, failures, full } = this.#window;
    if (this.limit > 1 && this.#overloaded()) return this.#backOff(nowMs);
    const meanMs = latencySumMs / Math.max(1, successes);
    const latencyMs = meanMs + NOISE_MS;
    const errorMs = Math.sqrt(Math.max(0, squaresSum - meanMs * latencySumMs)) / Math.max(1, successes);
    const leastMs = Math.max(2 * latencyMs, errorMs <= PRECISION * latencyMs ? LEAST_WINDOW_MS : PATIENCE_MS);
    if (successes + failures < Math.max(LEAST_SAMPLES, this.limit) || nowMs - sinceMs < leastMs) return;

    const { limit } = this;
    if (successes > 0) this.#noteLatency(latencyMs);
    const next = successes > 0 && full ? this.#nextLimit(latencyMs, nowMs) : (this.#beforeProbe ?? limit);
    if (!full) this.#beforeProbe = undefined;
    this.#last = { limit, latencyMs };
    this.#set(next, nowMs);
  }

  /** Failures are fast, so they are judged at once, against the calls that a window would hold. */
  #overloaded(): boolean {
    const { successes, failures } = this.#window;
    const calls = Math.max(successes + failures, this.limit);
    const usual = this.#usualFailures * calls;
    return failures > 2 + usual + 3 * Math.sqrt(usual) + FAILURE_MARGIN * calls;
  }

  #backOff(nowMs: number): void {
    const grew = this.#last.limit > 0 && this.#last.limit < this.limit;
    const next = grew ? this.#last.limit : Math.floor(BACK_OFF * this.limit);
    // After a large step, the capacity lies somewhere in between.
    this.#holdUntilMs = nowMs + (grew && this.limit - next <= Math.ceil(2 * SMALLEST_STEP * next) ? HOLD_MS : 0);
    this.#step = SMALLEST_STEP;
    this.#beforeProbe = undefined;
    this.#last = { limit: 0, latencyMs: Infinity };
    this.#set(next, nowMs);
  }

  #noteLatency(latencyMs: number): void {
    const { limit } = this;
    if (limit >= this.#last.limit || latencyMs > HEADROOM * this.#peak.latencyMs) this.#peak = { limit, latencyMs };
    // Fewer calls shorten a queue in proportion. If they did not, the dependency itself has become slower.
    const fewer = limit / this.#peak.limit;
    const noQueue = limit === 1 || (fewer <= 0.6 && latencyMs / this.#peak.latencyMs > (1 + fewer) / 2);
    this.#baseMs = noQueue ? latencyMs : Math.min(this.#baseMs, latencyMs);
  }

  #nextLimit(latencyMs: number, nowMs: number): number {
    const { limit } = this;
    const beforeProbe = this.#beforeProbe;
    this.#beforeProbe = undefined;
    if (beforeProbe !== undefined) {
      const fitting = (beforeProbe * HEADROOM * this.#baseMs) / this.#last.latencyMs;
      if (fitting >= 0.8 * beforeProbe) return beforeProbe;
      // There was a queue, and there may still be one.
      this.#probeAtMs = nowMs;
      return Math.round(fitting);
    }
    if (nowMs >= (this.#probeAtMs ??= nowMs + PROBE_INTERVAL_MS) && limit > 1) {
      this.#probeAtMs = nowMs + PROBE_INTERVAL_MS;
      this.#beforeProbe = limit;
      return Math.ceil(limit / 2);
    }
    const fitting = (limit * HEADROOM * this.#baseMs) / latencyMs;
    if (fitting <= limit) return Math.max(Math.ceil(fitting), Math.ceil(limit / 2));
    if (nowMs < this.#holdUntilMs) return limit;
    const most = Math.ceil(limit * (1 + this.#step));
    this.#step = Math.min(1, 2 * this.#step);
    return latencyMs <= 1.1 * this.#baseMs ? most : Math.min(most, Math.ceil(fitting));
  }

  #set(limit: number, nowMs: number): void {
    const { successes, failures } = this.#window;
    const calls = Math.max(successes + failures, this.limit);
    const share = Math.min(MOST_USUAL, failures / calls);
    this.#usualFailures += (share - this.#usualFailures) * Math.min(0.5, calls / USUAL_CALLS);
    this.limit = Math.max(1, Math.min(this.#most, limit));
    this.#window = openWindow(nowMs);
  }
}

function openWindow(sinceMs: number): Window {
  return { sinceMs, successes: 0, latencySumMs: 0, squaresSum: 0, failures: 0, full: false };
}
