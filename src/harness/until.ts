import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | 0 | '' | null | undefined;

/** Waits for a condition, and returns its value. `what` goes on from "waiting for". */
export async function until<T>(
  what: string,
  condition: () => T | Falsy | Promise<T | Falsy>,
  timeoutMs = 60_000,
): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (let pauseMs = 10; ; pauseMs = Math.min(100, 1.5 * pauseMs)) {
    const value = await condition();
    if (value) return value;
    if (performance.now() > deadline) throw new Error(`gave up after ${timeoutMs / 1000}s of waiting for ${what}`);
    await sleep(pauseMs);
  }
}
