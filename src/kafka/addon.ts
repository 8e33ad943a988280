import { createRequire } from 'node:module';
import { dirname, resolve } from 'node:path';
import type * as RdKafka from 'node-rdkafka';
import type { GroupIdentity } from '../core/common/index.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { RecordColumns } from '../protocol/record-columns.js';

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

export interface NativeReply extends NativeError {
  partitions: NativePartition[];
  /** Those that could be described. `leaders` is by partition. */
  topics?: { topic: string; id: string; leaders: (number | undefined)[] }[];
  configs?: { topic: string; settings: Record<string, string | undefined> }[];
  names?: string[];
}

export type NativeEvent =
  | ({ type: 'error' } & NativeError)
  | ({ type: 'reply'; id: number } & NativeReply)
  | { type: 'rebalance'; code: number; partitions: NativePartition[] }
  | { type: 'delivery'; code: number; ids: Float64Array }
  | { type: 'log'; level: number; facility: string; message: string }
  | { type: 'readable'; ids: number[] };

export interface NativeDequeued extends Partial<NativeError> {
  count: number;
  empty: boolean;
  position: number;
  leaderEpoch: number;
  logEnd: number;
  topicId: string;
}

type Offsets = readonly (TopicPartition & { offset: number })[];

/** native/client.h. Each request's reply comes out of `poll` under its id. */
export interface NativeClient {
  poll(): NativeEvent[];
  detach(): void;
  isLost(): boolean;
  identity(): GroupIdentity;
  fatalError(): NativeError | undefined;
  leave(): boolean;
  hasLeft(): boolean;
  cancelCalls(): boolean;
  open(id: number, topic: string, partition: number): void;
  close(id: number): void;
  pause(partitions: readonly TopicPartition[]): NativePartition[];
  resume(partitions: readonly TopicPartition[]): NativePartition[];
  seek(positions: Offsets): NativePartition[];
  queued(id: number): number;
  startReading(id: number, offset: number): number;
  dequeue(id: number, maxBytes: number, into: RecordColumns, laneHeader: string | undefined): NativeDequeued;
  sameKey(id: number, other: number): boolean;
  pack(entries: Int32Array, stride: number): ArrayBuffer;
  release(ids: Int32Array): void;
  commit(request: number, commits: Offsets): number;
  committed(request: number, partitions: readonly TopicPartition[]): void;
  listOffsets(request: number, queries: Offsets, stable: boolean): void;
  deleteGroup(request: number, group: string): void;
  brokerIds(): number[];
  listTopics(request: number): void;
  describeTopics(request: number, topics: readonly string[], broker: number | undefined): void;
  describeConfigs(request: number, topics: readonly string[], broker: number | undefined): void;
  forgetLeaders(topic: string): void;
  produce(
    request: number,
    topic: string,
    partition: number,
    key: Uint8Array | null,
    value: Uint8Array | null,
    headerBlock: Uint8Array,
    timestamp: number,
  ): number;
  startMockCluster(topic: string, partitions: number): string;
}

interface Addon {
  /**
   * With no properties it adopts the consumer that node-rdkafka has just connected. With them it creates a producer, or
   * a second reader for that consumer.
   */
  Client: new (wake: () => void, properties?: Record<string, string>, consumer?: NativeClient) => NativeClient;
  checkProperty(name: string, value: string): { known: boolean; problem?: string };
  checkConsumer(properties: Record<string, string>): void;
  exitAfter(delayMs: number, status: number): void;
  /** The plugin hands over one client at a time. This is kept here because `import` and `require` share only the addon. */
  lastCreation?: Promise<void>;
}

const require = createRequire(import.meta.url);
const root = dirname(require.resolve('#package'));

export const addonPath = resolve(root, 'build/Release/keylane.node');

function load<T>(specifier: string): T {
  try {
    return require(specifier) as T;
  } catch (cause) {
    throw new Error(
      `Keylane's native code does not load on ${process.platform}-${process.arch} with Node ${process.version}: ` +
        `${(cause as Error).message.split('\n')[0]}. Build it for this machine with "npm rebuild node-rdkafka && ` +
        `npm rebuild keylane" (in a clone, "npm run setup"). That needs a C++ compiler, make and Python, and install ` +
        'scripts must be allowed for both packages.',
      { cause },
    );
  }
}

// In this order: the addon finds librdkafka only because node-rdkafka has loaded it.
export const rdkafka = load<typeof RdKafka>('node-rdkafka');
export const addon = load<Addon>(addonPath);
export const CODES = rdkafka.CODES.ERRORS;
