interface Place {
  topic: string;
  partition: number;
  offset: number;
}

/** The original record, and why it failed this time. */
export interface ReplayFailure extends Place {
  id: string;
  error: string;
}

/** What `keylane dead-letters replay --json` prints. */
export interface ReplayResult {
  dryRun: boolean;
  /** How many dead letters it set out to run. */
  records: number;
  /** Left out, because the same replay has run them before. */
  earlier: number;
  /** Left out by their route's filter. */
  filtered: number;
  /** Left out under `batchKeep: 'last'`, because their keys have a newer version, or may have had one. */
  superseded: number;
  unverified: number;
  succeeded: number;
  /** Each of these has a new dead letter. */
  failed: number;
  /** It was stopped. The same replay goes on from there. */
  interrupted: boolean;
  /** The first hundred. */
  failures: ReplayFailure[];
  /** Under `batchKeep: 'last'`, newer versions that the group ran meanwhile, which the replay may have overwritten. */
  raced: Place[];
}
