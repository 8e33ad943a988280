/** What a list of successful calls shows. */
import type { Call } from '../job.js';

/** From produce to finish, for each id in `sentAtMs`. A record that never finished counts until `endMs`. */
export function delaysMs(sentAtMs: ReadonlyMap<number, number>, calls: readonly Call[], endMs: number): number[] {
  const finishedAtMs = new Map(calls.map((call) => [call.id, call.endMs]));
  return [...sentAtMs].map(([id, atMs]) => (finishedAtMs.get(id) ?? endMs) - atMs);
}

/** The keys whose records did not each run once, one after the other. Record `id` has the key `id % keys`. */
export function countWrongKeys(calls: readonly Call[], keys: number, records: number): number {
  const lanes = Array.from({ length: keys }, (_, key) => ({ next: key, freeAtMs: -Infinity, wrong: false }));
  for (const { id, startMs, endMs } of calls.toSorted((a, b) => a.startMs - b.startMs)) {
    const lane = lanes[id % keys];
    lane.wrong ||= id !== lane.next || startMs < lane.freeAtMs;
    lane.next = id + keys;
    lane.freeAtMs = endMs;
  }
  return lanes.filter(({ wrong, next }) => wrong || next < records).length;
}
