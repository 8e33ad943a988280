/** The border: what librdkafka answers is checked here, so that none of its sentinels reaches the core. */
import {
  nameOf,
  type Commit,
  type CommitResult,
  type Dequeued,
  type FetchError,
  type LogBound,
} from '../core/common/index.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { RecordColumns } from '../protocol/record-columns.js';
import type { Spell } from '../protocol/spelling.js';
import { CODES, type NativeClient, type NativePartition, type NativeReply } from './addon.js';
import { diagnose, KafkaError } from './errors.js';

/** Codes that are newer than node-rdkafka's table. */
const STALE_MEMBER_EPOCH = 113;
const UNKNOWN_TOPIC_ID = 100;
/** The addon marks each partition so before it asks, and only an answer takes the mark off. */
const UNANSWERED = CODES.ERR__PARTIAL;

/** When a leader fails or times out, librdkafka reports no error for its partitions, and gives them the offset -1001. */
export function boundsOf(asked: readonly TopicPartition[], reply: NativeReply): (LogBound | Error)[] {
  return inOrder(asked, reply).map((answer) => {
    if (answer instanceof Error) return answer;
    const { offset, leaderEpoch } = answer;
    return offset >= 0 ? { offset, leaderEpoch } : new KafkaError(CODES.ERR__TIMED_OUT, 'its leader did not answer');
  });
}

/** Undefined where the coordinator says that there is no commit. */
export function commitsOf(asked: readonly TopicPartition[], reply: NativeReply): (Commit | undefined | Error)[] {
  return inOrder(asked, reply).map((answer) => {
    if (answer instanceof Error) return answer;
    const { topic, partition, offset, leaderEpoch, metadata } = answer;
    return offset >= 0 ? { topic, partition, offset, leaderEpoch, metadata } : undefined;
  });
}

/** librdkafka copies one partition's error to those that were accepted, so an error may be a neighbour's. */
export function commitCodesOf(asked: readonly TopicPartition[], reply: NativeReply): number[] {
  const answers = byName(reply.partitions);
  return asked.map((commit) => {
    const code = answers.get(nameOf(commit))?.code ?? UNANSWERED;
    return code === UNANSWERED || code === CODES.ERR_NO_ERROR ? reply.code || code : code;
  });
}

/** In the order of `Summary` in native/dequeue.cc. */
const summary = new Float64Array(7);

export function dequeueFrom(
  client: NativeClient,
  id: number,
  maxBytes: number,
  { ids, sizes, leaderEpochs, offsets, timestamps, hashes }: RecordColumns,
  laneHeader?: string,
  spell?: Spell,
): Dequeued {
  const end = client.dequeue(id, maxBytes, laneHeader, summary, ids, sizes, leaderEpochs, offsets, timestamps, hashes);
  const failed = typeof end !== 'string';
  return {
    count: summary[0] | 0,
    filtered: summary[6] | 0,
    empty: summary[1] === 1,
    queuedBytes: summary[2],
    // An error moves librdkafka's position past records that it never handed over.
    position: summary[3] >= 0 && !failed ? { offset: summary[3], leaderEpoch: summary[4] | 0 } : undefined,
    logEnd: summary[5] >= 0 ? summary[5] : undefined,
    topicId: (failed ? end.topicId : end) || undefined,
    error: failed ? fetchErrorOf(end.code, end.message, spell) : undefined,
  };
}

export function commitResultOf(code: number): CommitResult {
  switch (code) {
    case CODES.ERR_NO_ERROR:
      return 'ok';
    case CODES.ERR_REBALANCE_IN_PROGRESS:
      return 'rebalancing';
    case CODES.ERR_ILLEGAL_GENERATION:
    case STALE_MEMBER_EPOCH:
      return 'stale';
    case CODES.ERR_UNKNOWN_MEMBER_ID:
      return 'unknown_member';
    case CODES.ERR_OFFSET_METADATA_TOO_LARGE:
    case CODES.ERR_INVALID_COMMIT_OFFSET_SIZE:
      return 'metadata_too_large';
    case CODES.ERR_UNKNOWN_TOPIC_OR_PART:
    case UNKNOWN_TOPIC_ID:
    case CODES.ERR_TOPIC_AUTHORIZATION_FAILED:
    case CODES.ERR_GROUP_AUTHORIZATION_FAILED:
    case CODES.ERR_FENCED_INSTANCE_ID:
    case CODES.ERR__FATAL:
      return 'refused';
    default:
      return 'unreachable';
  }
}

export function fetchErrorOf(code: number, message: string, spell?: Spell): FetchError {
  if (code === CODES.ERR__AUTO_OFFSET_RESET) {
    const end = /truncation detected.*broker end offset is (\d+)/.exec(message)?.[1];
    return { kind: 'reset', message, truncatedAt: end === undefined ? undefined : Number(end) };
  }
  const codec =
    code === CODES.ERR_UNSUPPORTED_COMPRESSION_TYPE || (code === CODES.ERR__NOT_IMPLEMENTED && /codec/.test(message));
  if (codec) return { kind: 'codec', message };
  const { cause, advice } = diagnose({ code, message }, spell);
  return { kind: 'other', message: cause === 'other' ? message : `${advice} (${message})` };
}

function byName(partitions: readonly NativePartition[]): Map<string, NativePartition> {
  return new Map(partitions.map((each) => [nameOf(each), each]));
}

function inOrder(asked: readonly TopicPartition[], reply: NativeReply): (NativePartition | Error)[] {
  const answers = byName(reply.partitions);
  return asked.map((partition) => {
    if (reply.code) return new KafkaError(reply.code, reply.message);
    const answer = answers.get(nameOf(partition));
    if (!answer || answer.code === UNANSWERED)
      return new KafkaError(UNANSWERED, 'the broker left it out of its answer');
    return answer.code ? new KafkaError(answer.code) : answer;
  });
}
