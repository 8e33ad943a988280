import type { MessagePort } from 'node:worker_threads';
import type { Board } from './board.js';
import type { Fate } from './fate.js';

export interface TopicPartition {
  topic: string;
  partition: number;
}

/** Whatever was thrown, as plain text that can cross threads. */
export interface Failure {
  kind: 'error' | 'permanent' | 'retry-later';
  /** The error's class: the only part that /status shows. */
  name: string;
  message: string;
  stack?: string;
  delayMs?: number;
}

export type AbortReason = 'timeout' | 'lost' | 'drain';
export type PartitionHook = 'onAssigned' | 'onRevoked' | 'onLost';

export interface OutgoingRecord {
  topic: string;
  key: Uint8Array | null;
  value: Uint8Array | null;
  headerBlock: Uint8Array;
  partition?: number;
  timestamp?: number;
}

export interface ThreadStats {
  heapBytes: number;
  gcSeconds: number;
  /** The handler's own registry, as prom-client's JSON. */
  metrics?: object[];
}

/** What a thread's one long-lived task is given. */
export interface ThreadTask {
  port: MessagePort;
  board: Board;
  fate: Fate;
  addonPath: string;
  slots: number;
  handlerPath: string;
  workerIndex: number;
  workerCount: number;
  group: string;
  logLevel: string;
  logBindings: Record<string, string | undefined>;
}

export type Call =
  | { name: PartitionHook; partitions: TopicPartition[] }
  | { name: 'startOffset'; partition: TopicPartition & { committed: number | undefined } }
  | { name: 'teardown' };

export type CallName = Call['name'];

export type ToThread =
  | ArrayBuffer
  | ({ type: 'partition'; epoch: number } & TopicPartition)
  | { type: 'forget'; epoch: number }
  | { type: 'retention'; topic: string; retentionMs: number }
  | { type: 'abort'; ticket: number; reason: AbortReason }
  | { type: 'call'; id: number; call: Call }
  | { type: 'produced'; results: { id: number; failure?: Failure }[] }
  | { type: 'exit' };

export type FromThread =
  /** There is news in the ring. */
  | null
  | { type: 'loaded' }
  | { type: 'ready'; calls: CallName[] }
  | { type: 'unusable'; stage: 'load' | 'setup'; failure: Failure }
  /** Posted before the ticket enters the ring as FAILED. */
  | { type: 'failure'; ticket: number; failure: Failure }
  | { type: 'answer'; id: number; offset?: number; failure?: Failure }
  | { type: 'produce'; records: (OutgoingRecord & { id: number })[] }
  | { type: 'stats'; stats: ThreadStats }
  /** The handler has set `process.env.TZ`, which a thread cannot. */
  | { type: 'time-zone'; zone: string }
  | { type: 'ask-retention'; topic: string };
