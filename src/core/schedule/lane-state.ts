import { Transitions } from '../common/index.js';

/**
 * Why a lane can wait. To add a reason, name it here, call `Dispatcher.hold` with it while the lane is loose, and
 * `Dispatcher.resume` when the wait is over. /status then shows it. docs/architecture.md has the steps.
 */
export const WAIT_REASONS = [
  /** Its first record has failed, and sits out its backoff. */
  'retry',
  /** Its first record has failed, and other records must first show whether that is an outage. */
  'outage_check',
  /** Its first record is on its way to the dead-letter topic. */
  'dead_letter',
  /** Its first record was in a thread that died, and waits for its turn to run alone. */
  'quarantine',
] as const;
export type WaitReason = (typeof WAIT_REASONS)[number];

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
  [Ready, [Loose, Free]],
  [InThread, [Loose, Free]],
  [Waiting, [Waiting, Ready, InThread, Free]],
]);
