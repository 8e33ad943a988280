import type { Properties } from '../config/kafka-properties.js';
import type { Settings } from '../config/settings.js';
import type { CoreSettings } from '../core/common/index.js';
import { partitionFetchBytes } from '../core/records/index.js';
import type { ConsumerOptions } from '../kafka/consumer.js';

const MIB = 1024 * 1024;
const FETCH_WAIT_MS = 100;
/** A pattern asks about every topic of the cluster, so it asks seldom. */
const PATTERN_REFRESH_MS = 30_000;

export function coreSettingsOf({ variables, kafka, threads, timeouts, offsetReset }: Settings): CoreSettings {
  return {
    threads,
    offsetReset,
    concurrency: variables.KEYLANE_CONCURRENCY,
    ordering: variables.KEYLANE_ORDERING,
    bufferBytes: variables.KEYLANE_BUFFER_BYTES,
    commitIntervalMs: variables.KEYLANE_COMMIT_INTERVAL,
    drainTimeoutMs: timeouts.drainMs,
    leaseMs: timeouts.leaseMs,
    fetchWaitMs: Number(kafka['fetch.wait.max.ms'] ?? FETCH_WAIT_MS),
    handlerTimeoutMs: variables.KEYLANE_HANDLER_TIMEOUT,
    retryBackoffMs: variables.KEYLANE_RETRY_BACKOFF,
    retryBackoffMaxMs: variables.KEYLANE_RETRY_BACKOFF_MAX,
    maxAttempts: variables.KEYLANE_DEAD_LETTER_TOPIC === undefined ? undefined : variables.KEYLANE_MAX_ATTEMPTS,
    outageDetection: variables.KEYLANE_OUTAGE_DETECTION,
  };
}

/** Our defaults, under whatever the user has set. */
export function consumerOptionsOf({ variables, kafka, protocol, timeouts, blacklist }: Settings): ConsumerOptions {
  const fetchBytes = partitionFetchBytes(variables.KEYLANE_BUFFER_BYTES);
  const largestRequest = Number(kafka['message.max.bytes'] ?? 1_000_000);
  const defaults: Record<string, string | number | undefined> = {
    'client.id': 'keylane',
    'isolation.level': 'read_committed',
    'partition.assignment.strategy': protocol === 'cooperative' ? 'cooperative-sticky' : undefined,
    'heartbeat.interval.ms': timeouts.heartbeatMs,
    // New topics and partitions are found this late.
    'topic.metadata.refresh.interval.ms': 5000,
    'metadata.max.age.ms': 900_000,
    'reconnect.backoff.max.ms': 2000,
    // These limits count for each partition, and are checked only before a fetch.
    'max.partition.fetch.bytes': fetchBytes,
    'queued.max.messages.kbytes': Math.ceil(fetchBytes / 1024),
    'queued.min.messages': Math.ceil(fetchBytes / 128),
    'fetch.max.bytes': Math.max(largestRequest, Math.min(16 * fetchBytes, 4 * MIB)),
    // A partition that is no longer held waits for both: the backoff, and a fetch that idles for its neighbours.
    'fetch.queue.backoff.ms': 2,
    'fetch.wait.max.ms': FETCH_WAIT_MS,
  };
  const properties: Properties = {};
  for (const [name, value] of Object.entries({ ...defaults, ...kafka })) {
    if (value !== undefined && name !== 'auto.offset.reset') properties[name] = String(value);
  }
  const refreshMs = Number(kafka['topic.metadata.refresh.interval.ms'] ?? 0);
  return {
    properties,
    topics: variables.KEYLANE_TOPICS,
    deadLetterTopic: variables.KEYLANE_DEAD_LETTER_TOPIC,
    ignored: blacklist,
    patternRefreshMs: refreshMs > 0 ? refreshMs : PATTERN_REFRESH_MS,
    eager: protocol === 'eager',
  };
}
