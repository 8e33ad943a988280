/** What a commit says beside its progress: which log it is of, and what there was when the group began. */
import { shortHash } from './map-digits.js';

const ID_DIGITS = 5;
const UNKNOWN = shortHash('', ID_DIGITS);

export interface Origin {
  /** As `logOf` gives it. */
  log: string;
  /** How many partitions the topic had when the group began. Like the next, it is kept only under `latest`. */
  partitions?: number;
  /** By the hash of a subscribed name or pattern, a hash of the topics that it matched then. */
  matched?: ReadonlyMap<string, string>;
}

/** Either id is the empty string where the brokers have none. */
export function logOf(clusterId: string, topicId: string): string {
  return shortHash(clusterId, ID_DIGITS) + shortHash(topicId, ID_DIGITS);
}

/** How the log that a commit was made for stands to the one that is read now. */
export function compareLogs(committed: string | undefined, present: string): 'same' | 'mirrored' | 'recreated' {
  const differAt = (from: number): boolean => {
    const [was, is] = [committed ?? present, present].map((log) => log.slice(from, from + ID_DIGITS));
    return was !== is && was !== UNKNOWN && is !== UNKNOWN;
  };
  return differAt(0) ? 'mirrored' : differAt(ID_DIGITS) ? 'recreated' : 'same';
}
