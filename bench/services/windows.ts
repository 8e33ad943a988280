/** Counts of events in windows of time. A window includes its start, and not its end. */

/** Of all the windows of this width, wherever they start. */
export function largestWindow(timesMs: readonly number[], widthMs: number): number {
  const times = timesMs.toSorted((a, b) => a - b);
  let largest = 0;
  for (let first = 0, last = 0; last < times.length; last++) {
    while (times[last] - times[first] >= widthMs) first++;
    largest = Math.max(largest, last - first + 1);
  }
  return largest;
}

/** Of all the windows of this width between two moments. Undefined if none fits. */
export function smallestWindow(
  timesMs: readonly number[],
  widthMs: number,
  fromMs: number,
  toMs: number,
): number | undefined {
  if (toMs - fromMs < widthMs) return undefined;
  const times = timesMs.filter((atMs) => atMs >= fromMs).sort((a, b) => a - b);
  let end = times.filter((atMs) => atMs < fromMs + widthMs).length;
  let smallest = end;
  // The count only falls as an event leaves, so the other candidates start just after one.
  for (let left = 0; left < times.length && times[left] + widthMs < toMs; left++) {
    while (end < times.length && times[end] <= times[left] + widthMs) end++;
    smallest = Math.min(smallest, end - left - 1);
  }
  return smallest;
}

export function perSecond(timesMs: readonly number[], fromMs: number, toMs: number): number {
  return (1000 * timesMs.filter((atMs) => atMs >= fromMs && atMs < toMs).length) / (toMs - fromMs);
}
