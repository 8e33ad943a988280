import type { TopicPartition } from '../../protocol/messages.js';
import type { OwnershipChange, Trigger } from '../common/events.js';
import { nameOf, plain, type Partition } from './partition.js';
import type { Ports } from '../common/ports.js';

/** Tells the story of ownership changes: what moved, why as far as we know, and how long it took. */
export class RebalanceReport {
  /** Why the group is moving. A member knows only the causes that lie with itself. */
  trigger: Trigger = 'startup';

  readonly #ports: Ports;
  /** When the present rebalance began; undefined in between. */
  #beganAtMs: number | undefined;
  #countedGeneration: number | undefined;
  #identity = { memberId: '', generation: -1 };
  #member = false;

  constructor(ports: Ports) {
    this.#ports = ports;
    this.#beganAtMs = ports.nowMs();
  }

  get generation(): number {
    return this.#identity.generation;
  }

  get memberId(): string {
    return this.#identity.memberId;
  }

  /** Reports an event, and returns what to call once it has been carried out. */
  begin(kind: OwnershipChange['kind'], partitions: readonly Partition[], kept: readonly TopicPartition[]): () => void {
    const ports = this.#ports;
    const atMs = ports.nowMs();
    const { trigger } = this;
    // After a loss librdkafka has forgotten who we were.
    if (kind !== 'lost') this.#identity = ports.kafka.identity();
    const { memberId, generation } = this.#identity;
    const sameRebalance = this.#beganAtMs !== undefined && this.#countedGeneration !== undefined;
    if (!sameRebalance && (kind !== 'assigned' || generation !== this.#countedGeneration)) {
      ports.emit({ type: 'rebalance', trigger });
    }
    this.#countedGeneration = generation;
    this.#beganAtMs ??= atMs;
    if (kind === 'assigned') {
      ports.emit({ type: 'assignment', latencyMs: atMs - this.#beganAtMs, joined: !this.#member, generation });
      this.#beganAtMs = undefined;
      if (trigger !== 'shutdown') this.trigger = 'unknown';
    }
    this.#member = kind !== 'lost';
    const change = { kind, trigger, memberId, generation, partitions: plain(partitions), kept: plain(kept) };
    return () => {
      const started = partitions.filter(({ startOffset }) => startOffset >= 0);
      const startOffsets =
        kind === 'assigned' ? Object.fromEntries(started.map((each) => [nameOf(each), each.startOffset])) : undefined;
      ports.emit({ type: 'ownership', change: { ...change, startOffsets, durationMs: ports.nowMs() - atMs } });
    };
  }
}
