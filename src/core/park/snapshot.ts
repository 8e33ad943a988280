import type { Partition } from '../group/index.js';
import type { ParkingHost } from './host.js';

/** A parked key is known by its first unfinished record, and never by its bytes. */
export interface ParkedKeySnapshot {
  offset: number;
  /** `reading`: it waits for the second reader. `slow`: it runs, at its own pace. */
  reason: 'failing' | 'rate_limit' | 'slow' | 'reading';
  /** For how long this member has had it parked. */
  forMs: number;
  /** When that record first failed, by the wall clock, here or under an earlier owner. */
  failingSinceMs: number | undefined;
  /** These two are known while that record is in memory, or once it has failed here. */
  timestampMs: number | undefined;
  errorClass: string | undefined;
  attempts: number;
}

export interface ParkingSnapshot {
  /** The oldest first. */
  parked: ParkedKeySnapshot[];
  /** Known while keys are parked. */
  logStart?: number;
  /** It waits, because more keys are stuck than its gap map can list. */
  parkingFull?: boolean;
}

export function describeParked({ tracker, logStart }: Partition, host: ParkingHost, nowMs: number): ParkingSnapshot {
  const { parked } = tracker;
  const keys = parked.all().map((key): ParkedKeySnapshot => {
    const { oldest, failure } = key;
    const first = oldest === undefined ? undefined : host.recordStatus(oldest);
    return {
      offset: parked.firstOffsetOf(key),
      reason: !first && !failure?.here ? 'reading' : failure ? 'failing' : first?.rateLimited ? 'rate_limit' : 'slow',
      forMs: nowMs - key.sinceMs,
      failingSinceMs: failure?.sinceMs,
      timestampMs: first?.timestampMs ?? failure?.here?.timestampMs,
      errorClass: first?.failure?.errorClass ?? failure?.here?.errorClass,
      attempts: failure?.attempts ?? 0,
    };
  });
  return { parked: keys.sort((a, b) => a.offset - b.offset), logStart: keys.length > 0 ? logStart : undefined };
}
