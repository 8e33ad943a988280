const QUIET_MS = 30_000;

/** Lets a few lines of each kind through in half a minute, and counts the rest. */
export class LogLimiter {
  readonly #kinds = new Map<string, { sinceMs: number; written: number; suppressed: number }>();

  /** Undefined when the line is to be dropped. Otherwise fields for it, which say how many were. */
  pass(kind: string, most = 1, nowMs = performance.now()): { suppressed?: number } | undefined {
    const state = this.#kinds.get(kind) ?? { sinceMs: nowMs, written: 0, suppressed: 0 };
    this.#kinds.set(kind, state);
    if (nowMs - state.sinceMs >= QUIET_MS) {
      state.sinceMs = nowMs;
      state.written = 0;
    }
    if (state.written >= most) {
      state.suppressed++;
      return undefined;
    }
    const { suppressed } = state;
    state.written++;
    state.suppressed = 0;
    return suppressed > 0 ? { suppressed } : {};
  }
}
