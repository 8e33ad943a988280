import type { KafkaRecord } from '../handler/types.js';
import type { HeadersInput } from '../protocol/headers.js';

export interface TestBrokerOptions {
  /** Each topic's name, and how many partitions it has. */
  topics?: Readonly<Record<string, number>>;
}

export interface TestRecord {
  key?: string | Uint8Array | null;
  /** `null` makes a tombstone. */
  value: string | Uint8Array | null;
  headers?: HeadersInput;
  /** By default the one that the Java client would choose for the key. */
  partition?: number;
  timestamp?: number;
}

export interface TestBroker {
  /** For `bootstrap.servers`. */
  readonly bootstrapServers: string;
  createTopic(topic: string, partitions?: number): Promise<void>;
  /** Resolves when the broker has them all. */
  send(topic: string, records: readonly TestRecord[]): Promise<void>;
  /** All that the topic holds now, by partition and then by offset. */
  read(topic: string): Promise<KafkaRecord[]>;
  /** Stop its consumers and producers first. */
  stop(): Promise<void>;
}
