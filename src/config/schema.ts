import {
  address,
  count,
  countOrAuto,
  duration,
  oneOf,
  ordering,
  rate,
  size,
  text,
  toggle,
  topic,
  topics,
  type Value,
} from './values.js';

export interface Variable<T> {
  value: Value<T>;
  /** Read as if it had been typed. */
  fallback?: string;
  /** The default in words, where it is worked out. */
  shownDefault?: string;
  meaning: string;
}

const KIB = 1024;
const MIB = 1024 * KIB;

/** Every KEYLANE_* variable. docs/settings.md is made from this. */
export const VARIABLES = {
  KEYLANE_HANDLER: {
    value: text,
    shownDefault: 'required',
    meaning: 'The handler module, relative to the working directory: ESM, CommonJS or TypeScript, bundled or not.',
  },
  KEYLANE_PRELOAD: {
    value: text,
    meaning:
      'A module, by its path or its package, that each thread loads before the handler: see [tracing](tracing.md).',
  },
  KEYLANE_AUTH: {
    value: text,
    shownDefault: "the handler's module",
    meaning: 'A module, by its path or its package, that exports the [`auth()`](cloud.md) for `OAUTHBEARER`.',
  },
  KEYLANE_TOPICS: {
    value: topics,
    shownDefault: 'required, unless there are [routes](routes.md)',
    meaning: 'A list. An entry that starts with `^` is a JavaScript regular expression.',
  },
  KEYLANE_WORKERS: {
    value: count(1, 256),
    shownDefault: 'cores, at most 4',
    meaning: "Worker threads. The default respects a container's CPU quota.",
  },
  KEYLANE_WORKER_HEAP_BYTES: { value: size(16 * MIB), shownDefault: "Node's", meaning: 'Heap limit of each thread.' },
  KEYLANE_CONCURRENCY: {
    value: countOrAuto(1, 100_000),
    fallback: '256',
    meaning:
      'Most records of a route running at once, whatever the thread count; or [`auto`](limits.md#automatic-concurrency).',
  },
  KEYLANE_ORDERING: {
    value: ordering,
    fallback: 'key',
    meaning:
      '`key`, `partition`, `none` or [`header:NAME`](routes.md#ordering-by-a-header). Under `key`, records with no key are unordered.',
  },
  KEYLANE_RATE_LIMIT: {
    value: rate,
    meaning: '[Records started](limits.md) in the whole group, retries included: `500/s`, `1000/min`.',
  },
  KEYLANE_KEY_RATE_LIMIT: { value: rate, meaning: 'The same for each lane.' },
  KEYLANE_BATCH_RECORDS: {
    value: count(1, 100_000),
    fallback: '1000',
    meaning: 'Most records in a [batch](batches.md).',
  },
  KEYLANE_BATCH_BYTES: {
    value: size(1),
    fallback: '1MiB',
    meaning: 'Most bytes in a batch. A larger record goes alone.',
  },
  KEYLANE_BATCH_WAIT: { value: duration(0), fallback: '10ms', meaning: 'How long a batch waits to fill.' },
  KEYLANE_BATCH_CONCURRENCY: {
    value: count(1, 10_000),
    shownDefault: 'twice the threads',
    meaning: 'Most batches of a route running at once.',
  },
  KEYLANE_BATCH_KEEP: {
    value: oneOf('all', 'last'),
    fallback: 'all',
    meaning: "`all`, or `last` for a batch that holds only each key's newest record.",
  },
  KEYLANE_BUFFER_BYTES: {
    value: size(16 * KIB),
    fallback: '128MiB',
    meaning: "Memory for fetched, unfinished records, librdkafka's prefetch included.",
  },
  KEYLANE_COMMIT_INTERVAL: {
    value: duration(1),
    fallback: '1s',
    meaning: 'How often progress is committed. A crash repeats what finished since.',
  },
  KEYLANE_DRAIN_TIMEOUT: {
    value: duration(0),
    fallback: '10s',
    meaning: 'How long a revoke waits for running records.',
  },
  KEYLANE_SHUTDOWN_TIMEOUT: { value: duration(500), fallback: '25s', meaning: 'From SIGTERM to exit, at most.' },
  KEYLANE_OWNERSHIP_LEASE: {
    value: duration(100),
    shownDefault: '⅔ of `session.timeout.ms`; `30s` under KIP-848',
    meaning: 'How long records may start with no word from the coordinator.',
  },
  KEYLANE_HANDLER_TIMEOUT: { value: duration(0), fallback: '5m', meaning: 'For each attempt; `0` for none.' },
  KEYLANE_SETUP_TIMEOUT: {
    value: duration(0),
    shownDefault: 'none at first, then `30s` or more',
    meaning: 'For a [new thread](threads.md#replacements) to load, `setup` and run `onAssigned`; `0` for none.',
  },
  KEYLANE_RETRY_BACKOFF: {
    value: duration(0),
    fallback: '200ms',
    meaning: 'The wait after a first failure. It doubles with each, and jitter takes off up to half.',
  },
  KEYLANE_RETRY_BACKOFF_MAX: { value: duration(0), fallback: '30s', meaning: 'The longest wait between attempts.' },
  KEYLANE_DEAD_LETTER_TOPIC: {
    value: topic,
    meaning: 'Unset, a failing record is retried for ever. It blocks its lane, and in the end its partition.',
  },
  KEYLANE_MAX_ATTEMPTS: {
    value: count(1, 1_000_000),
    fallback: '10',
    meaning: 'Attempts before the dead-letter topic. Refused without one.',
  },
  KEYLANE_GIVE_UP_AFTER: {
    value: duration(1),
    shownDefault: 'never',
    meaning:
      'Dead-letter a record this long after its first failure, in an outage too. Refused without a dead-letter topic.',
  },
  KEYLANE_OUTAGE_DETECTION: {
    value: toggle,
    fallback: 'on',
    meaning: 'Hold work and charge no attempts while nearly all keys fail. `off` for none.',
  },
  KEYLANE_CONTROL: {
    value: toggle,
    fallback: 'on',
    meaning: 'Follow [pauses, skips and seeks](commands.md#how-a-command-travels). `off` ignores them all.',
  },
  KEYLANE_HTTP_ADDRESS: {
    value: address,
    fallback: '127.0.0.1:9464',
    meaning: 'Where metrics, probes and status are served; `off` for nowhere. With port 0 the log names a free one.',
  },
  KEYLANE_LOG_LEVEL: {
    value: oneOf('trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'),
    fallback: 'info',
    meaning: '`trace`, `debug`, `info`, `warn`, `error`, `fatal` or `silent`.',
  },
  KEYLANE_TRACING: {
    value: toggle,
    fallback: 'on',
    meaning: 'Give each call [a span](tracing.md) when OpenTelemetry is set up. `off` for none.',
  },
  KEYLANE_RELEASE: { value: text, meaning: "Your deployment's version, for logs and `keylane_info`." },
} as const satisfies Record<string, Variable<unknown>>;

export type VariableName = keyof typeof VARIABLES;

type Parsed<V> = V extends { value: Value<infer T> } ? (V extends { fallback: string } ? T : T | undefined) : never;

export type Variables = { [Name in VariableName]: Parsed<(typeof VARIABLES)[Name]> };
