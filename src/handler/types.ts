import type { Logger } from 'pino';
import type { Header, HeadersInput } from '../protocol/headers.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { StandardSchema } from './standard-schema.js';

export interface KafkaRecord {
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
  /** Milliseconds since 1970. A dead letter gives its original's. */
  readonly timestamp: number;
  /** Null is not the same as empty. */
  readonly key: Buffer | null;
  /** Null for a tombstone. */
  readonly value: Buffer | null;
  /** In order, with repeats. */
  readonly headers: readonly Header[];
  /** The same on every delivery: a dead letter's `keylane-id`, else an `event-id` header, else the record's place. */
  readonly id: string;
  /** The value of the last header of that name. */
  header(name: string): Buffer | null | undefined;
  headerText(name: string): string | null | undefined;
  /** Throws a PermanentError for a tombstone, or for bytes that are not UTF-8. */
  text(): string;
  json<Output>(schema: StandardSchema<Output> & { readonly async: true }): Promise<Output>;
  /**
   * Validates with a Standard Schema, such as zod's. A mismatch is a PermanentError that names the paths.
   * Await the result if the schema is asynchronous.
   */
  json<Output>(schema: StandardSchema<Output>): Output;
  /** Throws a PermanentError for a tombstone, or for anything that is not JSON. It does not check the type. */
  json<T = unknown>(): T;
}

export interface ProducedRecord {
  topic: string;
  key?: string | Uint8Array | null;
  value: string | Uint8Array | null;
  headers?: HeadersInput;
  /** By default the key decides, as in the Java client. */
  partition?: number;
  /** In ms since 1970. By default now. */
  timestamp?: number;
}

export interface HookContext<State = undefined> {
  /** What `setup` returned in this thread. It belongs to the thread, never to a key: keys move between threads. */
  readonly state: State;
  readonly log: Logger;
}

export interface Context<State = undefined> extends HookContext<State> {
  /** From 1. */
  readonly attempt: number;
  /** Aborted on timeout, on lost ownership and when a drain runs out. The attempt then counts as unfinished. */
  readonly signal: AbortSignal;
  /** Resolves when Kafka has acknowledged it. Awaited or not, the record is not finished before that. */
  readonly produce: (record: ProducedRecord) => Promise<void>;
}

export interface SetupContext {
  readonly log: Logger;
  readonly workerIndex: number;
  readonly workerCount: number;
}

type Awaitable<T> = T | PromiseLike<T>;

/** What `auth()` returns. */
export interface AuthToken {
  token: string;
  /** A number is seconds or milliseconds since 1970, and a string is an ISO time. */
  expiresAt: Date | number | string;
  /** Only for librdkafka's debug lines: the broker reads the principal from the token. */
  principal?: string;
  /** SASL extensions, such as Confluent Cloud's `logicalCluster`. */
  extensions?: Record<string, string>;
}

/** Returning finishes the record and lets it be committed. Throwing runs it again. */
export type HandlerFunction<State = undefined> = (record: KafkaRecord, context: Context<State>) => unknown;

export interface BatchContext<State = undefined> extends Context<State> {
  /** From 1: the highest among the batch's records. */
  readonly attempt: number;
  /**
   * Fails one record as if it had thrown alone. Returning then finishes the others, but for the later records of its
   * key: those run again after it.
   */
  readonly fail: (record: KafkaRecord, error: unknown) => void;
}

/** Returning finishes the records. Throwing runs them again in smaller batches, until one fails alone. */
export type BatchFunction<State = undefined> = (records: KafkaRecord[], context: BatchContext<State>) => unknown;

export interface Handler<State = undefined> extends Hooks<State> {
  handle: HandlerFunction<State>;
}

export interface BatchHandler<State = undefined> extends Hooks<State> {
  /** A key's records are in offset order, and in no other batch that is running. */
  handleBatch: BatchFunction<State>;
}

/** What both kinds of handler may have. */
export interface Hooks<State = undefined> {
  /** Once in each thread, before the group is joined. */
  setup?(context: SetupContext): Awaitable<State>;
  teardown?(context: HookContext<State>): unknown;
  /** In every thread, before the partitions' first record. */
  onAssigned?(partitions: TopicPartition[], context: HookContext<State>): unknown;
  /** In every thread, after the partitions' last record and before the final commit. */
  onRevoked?(partitions: TopicPartition[], context: HookContext<State>): unknown;
  /** In every thread, when the partitions are gone and no commit is possible. */
  onLost?(partitions: TopicPartition[], context: HookContext<State>): unknown;
  /** Once for each assignment. It may return the next offset to read, which discards the gap map. */
  startOffset?(
    partition: TopicPartition & { committed: number | undefined },
    context: HookContext<State>,
  ): Awaitable<number | undefined>;
  /** Gives a token for `OAUTHBEARER`, before `setup` and on a thread of its own. With routes, export it by name. */
  auth?(): Awaitable<AuthToken>;
  /** A prom-client registry. It is summed over the threads and served at /metrics. */
  registry?: { getMetricsAsJSON(): Promise<object[]> };
}

/** Only adds types. */
export function defineHandler<State = undefined>(handler: Handler<State>): Handler<State>;
export function defineHandler<State = undefined>(handler: BatchHandler<State>): BatchHandler<State>;
export function defineHandler(handler: HandlerFunction): HandlerFunction;
export function defineHandler(handler: unknown): unknown {
  return handler;
}
