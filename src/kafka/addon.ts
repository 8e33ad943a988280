import { createRequire } from 'node:module';
import { isMainThread } from 'node:worker_threads';
import type * as RdKafka from '#node-rdkafka';
import type { GroupIdentity } from '../core/common/index.js';
import type { HeaderFilter } from '../protocol/header-filter.js';
import type { TopicPartition } from '../protocol/messages.js';

export interface NativePartition extends TopicPartition {
  offset: number;
  leaderEpoch: number;
  metadata: string;
  code: number;
}

export interface NativeError {
  code: number;
  message: string;
}

export interface NativeMember {
  memberId: string;
  instanceId: string;
  clientId: string;
  host: string;
  partitions: TopicPartition[];
}

export interface NativeReply extends NativeError {
  partitions: NativePartition[];
  /** Those that could be described. `leaders` is by partition. */
  topics?: { topic: string; id: string; leaders: (number | undefined)[]; operations?: string[] }[];
  refusedTopics?: { topic: string; code: number }[];
  /** Of a group. */
  state?: string;
  members?: NativeMember[];
  configs?: { topic: string; settings: Record<string, string | undefined> }[];
  /** Of a listing: the topics, and how many partitions each has. */
  names?: string[];
  partitionCounts?: number[];
}

export type NativeEvent =
  | ({ type: 'error' } & NativeError)
  | ({ type: 'reply'; id: number } & NativeReply)
  | { type: 'rebalance'; code: number; partitions: NativePartition[] }
  /** Each is a `Report` of native/client.h. */
  | { type: 'delivery'; reports: Float64Array }
  | { type: 'log'; level: number; facility: string; message: string }
  | { type: 'readable'; ids: number[] };

type Offsets = readonly (TopicPartition & { offset: number })[];

/** native/client.h. Each request's reply comes out of `poll` under its id. */
export interface NativeClient {
  poll(): NativeEvent[];
  detach(): void;
  setToken(token: string, expiresAtMs: number, principal: string, extensions: readonly string[]): number;
  isLost(): boolean;
  identity(): GroupIdentity;
  heartbeatAgeMs(): number;
  fatalError(): NativeError | undefined;
  leave(): boolean;
  hasLeft(): boolean;
  cancelCalls(): boolean;
  open(id: number, topic: string, partition: number, filter?: HeaderFilter): void;
  close(id: number): void;
  pause(partitions: readonly TopicPartition[]): NativePartition[];
  resume(partitions: readonly TopicPartition[]): NativePartition[];
  seek(positions: Offsets): NativePartition[];
  queued(id: number): number;
  startReading(id: number, offset: number): number;
  dequeue(
    id: number,
    maxBytes: number,
    laneHeader: string | undefined,
    summary: Float64Array,
    ...columns: [Int32Array, Int32Array, Int32Array, Float64Array, Float64Array, Float64Array]
  ): string | (NativeError & { topicId: string });
  sameKey(id: number, other: number): boolean;
  pack(entries: Int32Array, stride: number): ArrayBuffer;
  release(ids: Int32Array): void;
  commit(request: number, commits: Offsets): number;
  committed(request: number, partitions: readonly TopicPartition[]): void;
  listOffsets(request: number, queries: Offsets, stable: boolean): void;
  /** `config` has names and values in turn. */
  createTopic(request: number, topic: string, partitions: number, config: readonly string[]): void;
  addPartitions(request: number, topic: string, total: number): void;
  deleteTopic(request: number, topic: string): void;
  deleteGroup(request: number, group: string): void;
  describeGroup(request: number, group: string): void;
  groupOffsets(request: number, group: string): void;
  alterOffsets(request: number, group: string, commits: Offsets): void;
  /** The empty string until a broker has answered about metadata. */
  clusterId(): string;
  brokerIds(): number[];
  brokerAddress(id: number): string;
  listTopics(request: number, timeoutMs: number): void;
  describeTopics(request: number, topics: readonly string[], broker: number | undefined, rights?: boolean): void;
  describeConfigs(request: number, topics: readonly string[], broker: number | undefined): void;
  forgetLeaders(topic: string): void;
  compressFrom(bytes: number): void;
  /** The batches of several partitions go in one request, while that stays within this size. */
  shareRequests(bytes: number): void;
  produce(firstNumber: number, topics: readonly string[], bytes: Uint8Array, atOnce: boolean): void;
  transact(request: number, step: 'begin' | 'commit' | 'abort', timeoutMs: number): void;
  /** `instanceId` is empty for a member that is not static. */
  sendOffsets(
    request: number,
    commits: Offsets,
    group: string,
    memberId: string,
    generation: number,
    instanceId: string,
    timeoutMs: number,
  ): void;
  /** Whether the client keeps the process alive. At first it does. */
  holdProcess(holds: boolean): void;
  startMockCluster(topic: string, partitions: number): string;
}

interface Addon {
  /**
   * With no properties it adopts the consumer that node-rdkafka has just connected. With them it creates a producer, or
   * a reader that joins no group, whose records go to the store of that client, or to its own.
   */
  Client: new (wake: () => void, properties?: Record<string, string>, store?: NativeClient | 'own') => NativeClient;
  checkProperty(name: string, value: string): { known: boolean; problem?: string };
  checkConsumer(properties: Record<string, string>): void;
  errorCodes(): typeof RdKafka.CODES.ERRORS;
  loadLibrary(name: 'curl' | 'sasl'): 'loaded' | 'missing' | 'not-built-for';
  exitAfter(delayMs: number, status: number): void;
  /** The plugin hands over one client at a time. This is kept here because `import` and `require` share only the addon. */
  lastCreation?: Promise<void>;
}

const require = createRequire(import.meta.url);
const native = require('#native') as { addonPath: string; loadAddon(): Addon };

export const { addonPath } = native;
export const addon = native.loadAddon();
/** It loads only on the main thread. A producer does without it, and so works on any. */
export const rdkafka = (isMainThread ? require('#node-rdkafka') : {}) as typeof RdKafka;
export const CODES = addon.errorCodes();
