import { isDeepStrictEqual } from 'node:util';

/** How many keys are missing, surplus, or have another value. */
export function countDifferences<Key, Value>(wanted: ReadonlyMap<Key, Value>, found: ReadonlyMap<Key, Value>): number {
  const keys = new Set([...wanted.keys(), ...found.keys()]);
  return [...keys].filter((key) => !isDeepStrictEqual(wanted.get(key), found.get(key))).length;
}

/** How often each value occurs, so that a repeat is a difference too. */
export function occurrences<Value>(values: readonly Value[]): Map<Value, number> {
  const counts = new Map<Value, number>();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}
