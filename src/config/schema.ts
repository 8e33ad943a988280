import {
  address,
  count,
  countOrAuto,
  duration,
  modulePath,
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

export interface Setting {
  value: Value<unknown>;
  /** A route may have its own. With `nullable`, its `null` takes back what the consumer's gives. */
  route?: true | 'nullable';
  /** It means nothing to a handler on the caller's thread. */
  needsThreads?: true;
  /** Read as if it had been typed. */
  fallback?: string;
  /** The default in words, where it is worked out. */
  shownDefault?: string;
  meaning: string;
}

const KIB = 1024;
const MIB = 1024 * KIB;

/** Each row is a KEYLANE_* variable, an option of `createConsumer`, and a row of docs/settings.md. */
const TABLE = {
  handler: {
    value: modulePath,
    shownDefault: 'required',
    meaning: 'The handler module, relative to the working directory: ESM, CommonJS or TypeScript, bundled or not.',
  },
  preload: {
    value: modulePath,
    needsThreads: true,
    meaning:
      'A module, by its path or its package, that each thread loads before the handler: see [tracing](tracing.md).',
  },
  auth: {
    value: modulePath,
    shownDefault: "the handler's module",
    meaning: 'A module, by its path or its package, that exports the [`auth()`](cloud.md) for `OAUTHBEARER`.',
  },
  topics: {
    value: topics,
    shownDefault: 'required, unless there are [routes](routes.md)',
    meaning: 'A list. An entry that starts with `^` is a JavaScript regular expression.',
  },
  workers: {
    value: count(1, 256),
    needsThreads: true,
    shownDefault: 'cores, at most 4',
    meaning: "Worker threads. The default respects a container's CPU quota.",
  },
  workerHeapBytes: {
    value: size(16 * MIB),
    needsThreads: true,
    shownDefault: "Node's",
    meaning: 'Heap limit of each thread.',
  },
  concurrency: {
    value: countOrAuto(1, 100_000),
    route: true,
    fallback: '256',
    meaning:
      'Most records of a route running at once, whatever the thread count; or [`auto`](limits.md#automatic-concurrency).',
  },
  ordering: {
    value: ordering,
    route: true,
    fallback: 'key',
    meaning:
      '`key`, `partition`, `none` or [`header:NAME`](routes.md#ordering-by-a-header). Under `key`, records with no key are unordered.',
  },
  rateLimit: {
    value: rate,
    route: 'nullable',
    meaning: '[Records started](limits.md) in the whole group, retries included: `500/s`, `1000/min`.',
  },
  keyRateLimit: { value: rate, route: 'nullable', meaning: 'The same for each lane.' },
  batchRecords: {
    value: count(1, 100_000),
    route: true,
    fallback: '1000',
    meaning: 'Most records in a [batch](batches.md).',
  },
  batchBytes: {
    value: size(1),
    route: true,
    fallback: '1MiB',
    meaning: 'Most bytes in a batch. A larger record goes alone.',
  },
  batchWait: { value: duration(0), route: true, fallback: '10ms', meaning: 'How long a batch waits to fill.' },
  batchConcurrency: {
    value: count(1, 10_000),
    route: true,
    shownDefault: 'twice the threads',
    meaning: 'Most batches of a route running at once.',
  },
  batchKeep: {
    value: oneOf('all', 'last'),
    route: true,
    fallback: 'all',
    meaning: "`all`, or `last` for a batch that holds only each key's newest record.",
  },
  bufferBytes: {
    value: size(16 * KIB),
    fallback: '128MiB',
    meaning: "Memory for fetched, unfinished records, librdkafka's prefetch included.",
  },
  commitInterval: {
    value: duration(1),
    fallback: '1s',
    meaning: 'How often progress is committed. A crash repeats what finished since.',
  },
  drainTimeout: { value: duration(0), fallback: '10s', meaning: 'How long a revoke waits for running records.' },
  shutdownTimeout: { value: duration(500), fallback: '25s', meaning: 'From SIGTERM to exit, at most.' },
  ownershipLease: {
    value: duration(100),
    shownDefault: '⅔ of `session.timeout.ms`; `30s` under KIP-848',
    meaning: 'How long records may start with no word from the coordinator.',
  },
  handlerTimeout: { value: duration(0), route: true, fallback: '5m', meaning: 'For each attempt; `0` for none.' },
  setupTimeout: {
    value: duration(0),
    shownDefault: 'none at first, then `30s` or more',
    meaning: 'For a [new thread](threads.md#replacements) to load, `setup` and run `onAssigned`; `0` for none.',
  },
  retryBackoff: {
    value: duration(0),
    route: true,
    fallback: '200ms',
    meaning: 'The wait after a first failure. It doubles with each, and jitter takes off up to half.',
  },
  retryBackoffMax: { value: duration(0), route: true, fallback: '30s', meaning: 'The longest wait between attempts.' },
  deadLetterTopic: {
    value: topic,
    route: 'nullable',
    meaning: 'Unset, a failing record is retried for ever. Only its lane waits, and may be [parked](parking.md).',
  },
  maxAttempts: {
    value: count(1, 1_000_000),
    route: true,
    fallback: '10',
    meaning: 'Attempts before the dead-letter topic. Refused without one.',
  },
  giveUpAfter: {
    value: duration(1),
    route: 'nullable',
    shownDefault: 'never',
    meaning:
      'Dead-letter a record this long after its first failure, in an outage too. Refused without a dead-letter topic.',
  },
  outageDetection: {
    value: toggle,
    route: true,
    fallback: 'on',
    meaning: 'Hold work and charge no attempts while nearly all keys fail. `off` for none.',
  },
  control: {
    value: toggle,
    fallback: 'on',
    meaning: 'Follow [pauses, skips and seeks](commands.md#how-a-command-travels). `off` ignores them all.',
  },
  httpAddress: {
    value: address,
    fallback: '127.0.0.1:9464',
    meaning: 'Where metrics, probes and status are served; `off` for nowhere. With port 0 the log names a free one.',
  },
  logLevel: {
    value: oneOf('trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'),
    fallback: 'info',
    meaning: '`trace`, `debug`, `info`, `warn`, `error`, `fatal` or `silent`.',
  },
  tracing: {
    value: toggle,
    fallback: 'on',
    meaning: 'Give each call [a span](tracing.md) when OpenTelemetry is set up. `off` for none.',
  },
  release: { value: text, meaning: "Your deployment's version, for logs and `keylane_info`." },
} as const satisfies Record<string, Setting>;

type Table = typeof TABLE;
type Parsed<S> = S extends { value: Value<infer T> } ? (S extends { fallback: string } ? T : T | undefined) : never;

export type SettingName = keyof Table;
export type RouteSettingName = {
  [Name in SettingName]: Table[Name] extends { route: unknown } ? Name : never;
}[SettingName];
export type Values = { [Name in SettingName]: Parsed<Table[Name]> };

export const SETTINGS: Record<SettingName, Setting> = TABLE;
export const SETTING_NAMES = Object.keys(TABLE) as SettingName[];

/** What a reader has found, as text. `kafka` is by librdkafka's names, and `ignored` has those that it lacks. */
export interface Written {
  own: ReadonlyMap<SettingName, string>;
  kafka: ReadonlyMap<string, string>;
  ignored: readonly string[];
}
