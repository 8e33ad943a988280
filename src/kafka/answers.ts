/** The border: what librdkafka answers is checked here, so that none of its sentinels reaches the core. */
import type { CommitResult, FetchError } from '../core/ports.js';
import { CODES } from './addon.js';
import { diagnose } from './errors.js';

/** Codes that are newer than node-rdkafka's table. */
const STALE_MEMBER_EPOCH = 113;
const UNKNOWN_TOPIC_ID = 100;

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

export function fetchErrorOf(code: number, message: string): FetchError {
  if (code === CODES.ERR__AUTO_OFFSET_RESET) {
    const end = /truncation detected.*broker end offset is (\d+)/.exec(message)?.[1];
    return { kind: 'reset', message, truncatedAt: end === undefined ? undefined : Number(end) };
  }
  const codec =
    code === CODES.ERR_UNSUPPORTED_COMPRESSION_TYPE || (code === CODES.ERR__NOT_IMPLEMENTED && /codec/.test(message));
  if (codec) return { kind: 'codec', message };
  const { cause, advice } = diagnose({ code, message });
  return { kind: 'other', message: cause === 'other' ? message : `${advice} (${message})` };
}
