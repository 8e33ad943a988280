import { Transitions } from '../common/index.js';

/**
 * Why a lane can wait, and what its first record then does. The status, a stall's report and docs/reference/metrics.md all take
 * their words from here. docs/maintaining/architecture.md has the steps to add one.
 */
export const WAIT_REASONS = {
  retry: 'has failed, and sits out its backoff',
  outage_check: 'has failed, and waits until other records show whether that is an outage',
  dead_letter: 'is on its way to the dead-letter topic',
  quarantine: 'was in a thread that died, and waits for its turn to run alone',
  key_rate_limit: "waits until its key's rate limit lets it start",
  batch_split: 'was in a batch that failed, and waits to run in a smaller one',
  slot_share: 'is of a key that fails or is slow, and waits for one of the slots that such keys share',
  crash: 'may have ended the process, and waits to run with nothing else in it',
  paused: 'waits until its partition is resumed',
  // Such a record is in no lane yet.
  delay: "is not due yet, by its timestamp and its route's delay",
  // These two hold up a whole route, so its lanes stay Ready.
  rate_limit: "waits until this member's share of the rate limit lets it start",
  batch_wait: 'waits for its batch to fill',
} as const;
export type WaitReason = keyof typeof WAIT_REASONS;

export const LaneState = {
  /** The number is not in use. */
  Free: 0,
  /** In the hands of the code that decides its next state. No lane stays so when that code has returned. */
  Loose: 1,
  /** In the queue for a thread. */
  Ready: 2,
  /** A thread has its first records. */
  InThread: 3,
  /** For a WaitReason. It holds no slot. */
  Waiting: 4,
} as const;
export type LaneState = (typeof LaneState)[keyof typeof LaneState];

const { Free, Loose, Ready, InThread, Waiting } = LaneState;

export const LANE_TRANSITIONS = new Transitions<LaneState>('lane', LaneState, [
  [Free, [Loose]],
  [Loose, [Ready, InThread, Waiting, Free]],
  [Ready, [Loose, Waiting, Free]],
  [InThread, [Loose, Free]],
  [Waiting, [Waiting, Ready, InThread, Free]],
]);
