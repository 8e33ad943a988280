import { setTimeout as sleep } from 'node:timers/promises';
import type { Env } from '../config/environment.js';
import { readSettings, SettingsError, type Settings } from '../config/settings.js';
import type { Commit } from '../core/common/index.js';
import { Connection } from '../harness/connection.js';
import { overriding, withOwnAuth } from '../harness/user-settings.js';
import { addon, CODES } from '../kafka/addon.js';
import type { Admin } from '../kafka/admin.js';
import { KafkaError } from '../kafka/errors.js';
import type { TopicPartition } from '../protocol/messages.js';
import { partitionsOf } from '../protocol/partitions.js';
import type { Output } from './output.js';
import type { Target } from './places.js';

const PATIENCE_MS = 20_000;
const RETRY_MS = 200;
/** A coordinator or a leader is moving, or the service throttles. */
const PASSING: number[] = [
  CODES.ERR__TIMED_OUT,
  CODES.ERR__TIMED_OUT_QUEUE,
  CODES.ERR__TRANSPORT,
  CODES.ERR__PARTIAL,
  CODES.ERR__WAIT_COORD,
  CODES.ERR_REQUEST_TIMED_OUT,
  CODES.ERR_COORDINATOR_LOAD_IN_PROGRESS,
  CODES.ERR_COORDINATOR_NOT_AVAILABLE,
  CODES.ERR_NOT_COORDINATOR,
  CODES.ERR_LEADER_NOT_AVAILABLE,
  CODES.ERR_NOT_LEADER_FOR_PARTITION,
  CODES.ERR_FENCED_LEADER_EPOCH,
  CODES.ERR_POLICY_VIOLATION,
];

/** The group has members, so only they may commit. */
const NOT_EMPTY: number[] = [
  CODES.ERR_UNKNOWN_MEMBER_ID,
  CODES.ERR_REBALANCE_IN_PROGRESS,
  CODES.ERR_ILLEGAL_GENERATION,
];

/** What it takes to look at a group and to replay its dead letters, from a command or from a service. */
export interface GroupAccess {
  settings: Settings;
  group: string;
  admin: Admin;
  out: Pick<Output, 'note'>;
  /** Aborted by Ctrl-C, or by the consumer's stop. */
  signal: AbortSignal;
}

/** What one run of a command has. */
export interface Session extends GroupAccess {
  env: Env;
  connection: Connection;
  out: Output;
}

/** The worker's settings. A command that runs no handler may be given where the handler's file is not. */
export function commandSettings(env: Env, needsHandler: boolean): Settings {
  const read = (given: Env): Settings =>
    readSettings(given, (name, value) => addon.checkProperty(name, value), !needsHandler);
  if (needsHandler) return read(env);
  const bare = overriding(withOwnAuth(env), { KEYLANE_HANDLER: undefined });
  const settings = read(overriding(bare, { KEYLANE_PRELOAD: undefined }));
  return settings.authHook ? read(bare) : settings;
}

export async function withSession(
  parts: Pick<Session, 'env' | 'settings' | 'out' | 'signal'>,
  use: (session: Session) => Promise<number>,
): Promise<number> {
  const connection = new Connection(parts.settings);
  try {
    return await use({ ...parts, group: parts.settings.kafka['group.id'], connection, admin: await connection.open() });
  } finally {
    connection.close();
  }
}

/** Asks again while Kafka's answer is one that passes. `right` is the ACL that the question needs. */
export async function ask<T>(right: string, question: () => Promise<T>): Promise<T> {
  for (const deadline = performance.now() + PATIENCE_MS; ; await sleep(RETRY_MS)) {
    try {
      return await question();
    } catch (error) {
      if (!(error instanceof KafkaError)) throw error;
      if (isForbidden(error)) throw new KafkaError(error.code, `this principal needs an ACL that allows ${right}`);
      if (!PASSING.includes(error.code)) throw error;
      if (performance.now() > deadline)
        throw new KafkaError(error.code, `Kafka does not answer (${error.message}). To find out why: keylane check`);
    }
  }
}

/** False when the group has a member. */
export async function commitIfStopped(
  { admin }: GroupAccess,
  group: string,
  commits: readonly Commit[],
): Promise<boolean> {
  try {
    await ask(`Read on the group ${group}, and on the topic`, () => admin.commit(group, commits));
    return true;
  } catch (error) {
    if (error instanceof KafkaError && NOT_EMPTY.includes(error.code)) return false;
    throw error;
  }
}

export function isForbidden({ code }: KafkaError): boolean {
  return code === CODES.ERR_GROUP_AUTHORIZATION_FAILED || code === CODES.ERR_TOPIC_AUTHORIZATION_FAILED;
}

/** Those that it names, which must exist. */
export async function resolveTarget({ admin }: GroupAccess, { topic, partition }: Target): Promise<TopicPartition[]> {
  const count = await ask(`Read on the topic ${topic}`, async () => {
    const described = (await admin.describeTopics([topic])).get(topic);
    if (described instanceof KafkaError && described.code !== CODES.ERR_UNKNOWN_TOPIC_OR_PART) throw described;
    return described instanceof KafkaError ? undefined : described?.partitions;
  });
  if (count === undefined) throw new SettingsError([`the topic ${topic} does not exist`]);
  admin.useTopic(topic);
  if (partition === undefined) return partitionsOf(topic, count);
  if (partition >= count) throw new SettingsError([`${topic} has no partition ${partition}: its last is ${count - 1}`]);
  return [{ topic, partition }];
}

export function logOffsets(
  { admin }: GroupAccess,
  partitions: readonly TopicPartition[],
  at: 'start' | 'end' | Date,
): Promise<number[]> {
  const topics = [...new Set(partitions.map(({ topic }) => topic))];
  return ask(`Read on ${topics.join(', ')}`, () => admin.offsets(partitions, at));
}
