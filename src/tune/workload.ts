import { randomBytes } from 'node:crypto';
import { createRequire } from 'node:module';
import type { Env } from '../config/environment.js';
import { SettingsError, type Settings } from '../config/settings.js';
import type { Scratch } from '../harness/scratch.js';
import { STAND_IN_ENV } from '../harness/user-settings.js';
import type { NewRecord } from '../kafka/cluster.js';
import { matching } from '../kafka/subscription.js';
import { roundsFor } from './burn.js';
import { whole } from './verdict.js';

export const SYNTHETIC_HANDLER = createRequire(import.meta.url).resolve('./handler.js');
/** What the log spends on a record beyond its value, key included. */
const RECORD_OVERHEAD_BYTES = 24;
const FIRST_BACKLOG_RECORDS = 20_000;
const PRODUCE_STEP_BYTES = 16 * 1024 * 1024;

/** The flags, as commander names them. Durations are in milliseconds, sizes in bytes. */
export interface SyntheticFlags {
  latency: number;
  cpu: number;
  keys: number;
  skew: number;
  recordSize: number;
  partitions: number;
  maxBacklog: number;
}

/** A handler and a backlog, which every trial reads from its start. */
export interface Workload {
  /** Changes to the user's settings. */
  env: Env;
  /** The hottest key's share of the records, where it is known and ordered. */
  hotShare: number;
  /** Makes the backlog longer, to at least so many records if it may. False when it can grow no more. */
  grow(records: number): Promise<boolean>;
  /** What to do about a backlog that is too short. */
  remedy: string;
}

export async function ownWorkload(scratch: Scratch, settings: Settings): Promise<Workload> {
  // With no dead-letter topic at all, a bad record would block its lane as it does not in production.
  const deadLetters = settings.deadLetterTopic && (await scratch.topic('dead-letters', 1));
  // The trials have another dead-letter topic, so a pattern of theirs would read the real one.
  const existing = [...(await scratch.cluster.topics()).keys()].filter((topic) => topic !== settings.deadLetterTopic);
  const topics = (settings.topics ?? []).flatMap((entry) =>
    entry.startsWith('^') ? matching(entry, existing) : entry,
  );
  if (topics.length === 0) throw new SettingsError(['KEYLANE_TOPICS matches no topic, so there is nothing to tune on']);
  return {
    env: { KEYLANE_DEAD_LETTER_TOPIC: deadLetters, KEYLANE_TOPICS: topics.join(',') },
    hotShare: 0,
    grow: () => Promise.resolve(false),
    remedy: 'Name a topic with more records in KEYLANE_TOPICS',
  };
}

export async function syntheticWorkload(
  scratch: Scratch,
  settings: Settings,
  flags: SyntheticFlags,
): Promise<Workload> {
  const { keys, skew, recordSize } = flags;
  const rounds = roundsFor(flags.cpu);
  const topic = await scratch.topic('records', flags.partitions);
  const recordBytes = recordSize + RECORD_OVERHEAD_BYTES;
  const mostRecords = Math.ceil(flags.maxBacklog / recordBytes);
  // Values differ, or compression would make fetching free.
  const pool = Buffer.from(randomBytes(PRODUCE_STEP_BYTES / 8 + recordSize).toString('hex'));
  const pick = (below: number): number => Math.floor(Math.random() * below);
  let produced = 0;

  function* records(upTo: number): Iterable<NewRecord> {
    for (; produced < upTo; produced++) {
      const key = Math.random() < skew ? 0 : skew > 0 && keys > 1 ? 1 + pick(keys - 1) : pick(keys);
      const at = pick(pool.length - recordSize);
      yield { topic, key: `key-${key}`, value: pool.subarray(at, at + recordSize) };
    }
  }
  const grow = async (wanted: number): Promise<boolean> => {
    if (produced >= mostRecords) return false;
    const total = Math.min(mostRecords, Math.max(Math.ceil(wanted), 2 * produced));
    scratch.say(`Filling ${topic} to ${whole(total)} records`);
    while (produced < total) {
      scratch.signal.throwIfAborted();
      try {
        await scratch.cluster.produceAll(
          records(Math.min(total, produced + Math.ceil(PRODUCE_STEP_BYTES / recordBytes))),
        );
      } catch (cause) {
        throw new Error(`the broker did not take records of ${recordSize} bytes: ${(cause as Error).message}`, {
          cause,
        });
      }
    }
    return true;
  };
  await grow(FIRST_BACKLOG_RECORDS);
  return {
    grow,
    env: {
      KEYLANE_TOPICS: topic,
      KEYLANE_HANDLER: SYNTHETIC_HANDLER,
      ...STAND_IN_ENV,
      TUNE_WAIT_MS: String(flags.latency),
      TUNE_ROUNDS: String(rounds),
    },
    hotShare: settings.ordering === 'none' ? 0 : skew,
    remedy: 'Raise --max-backlog',
  };
}
