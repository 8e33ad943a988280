import type { TopicPartition } from '../../protocol/messages.js';
import { nameOf, plain, type GroupIdentity, type OwnershipChange, type Ports, type Trigger } from '../common/index.js';
import type { Partition } from './partition.js';

/** A change that has begun, and is reported when it has been carried out. */
export interface OpenChange {
  readonly change: Omit<OwnershipChange, 'startOffsets' | 'durationMs'>;
  readonly partitions: readonly Partition[];
  readonly beganAtMs: number;
}

/** Tells the story of ownership changes: what moved, why as far as we know, and how long it took. */
export class RebalanceReport {
  /** Why the group is moving. A member knows only the causes that lie with itself. */
  trigger: Trigger = 'startup';

  readonly #ports: Ports;
  /** When the present rebalance began; undefined in between. */
  #beganAtMs: number | undefined;
  #countedGeneration: number | undefined;
  #member = false;

  constructor(ports: Ports) {
    this.#ports = ports;
    this.#beganAtMs = ports.nowMs();
  }

  because(trigger: Trigger): void {
    this.trigger = trigger;
  }

  begin(
    kind: OwnershipChange['kind'],
    { memberId, generation }: GroupIdentity,
    partitions: readonly Partition[],
    kept: readonly TopicPartition[],
  ): OpenChange {
    const ports = this.#ports;
    const atMs = ports.nowMs();
    const { trigger } = this;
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
    return { change, partitions, beganAtMs: atMs };
  }

  end({ change, partitions, beganAtMs }: OpenChange): void {
    const started = partitions.filter(({ startOffset }) => startOffset >= 0);
    const startOffsets =
      change.kind === 'assigned'
        ? Object.fromEntries(started.map((each) => [nameOf(each), each.startOffset]))
        : undefined;
    const durationMs = this.#ports.nowMs() - beganAtMs;
    this.#ports.emit({ type: 'ownership', change: { ...change, startOffsets, durationMs } });
  }
}
