import { NONE } from '../../protocol/slab.js';
import { invariant, type KafkaPort } from '../common/index.js';
import type { Partition } from '../group/index.js';
import { RecordState, type RecordBuffer } from '../records/index.js';
import type { LaneTable } from './lane-table.js';

/** Of a route's buffer. They stay in memory while their survivor is stuck, and a key that holds too much cannot be parked. */
const MOST_SHARE = 1 / 32;

/** Keeps the records in whose place a later one of their key runs. That one is their survivor. */
export class Superseded {
  readonly #buffer: RecordBuffer;
  readonly #lanes: LaneTable;
  readonly #kafka: KafkaPort;
  readonly #mostBytes: number;
  /** By survivor, oldest first. They go with their partition, whose ids nobody takes until it has stopped running. */
  readonly #behind = new WeakMap<Partition, Map<number, number[]>>();

  constructor(buffer: RecordBuffer, lanes: LaneTable, kafka: KafkaPort, bufferBytes: number) {
    this.#mostBytes = MOST_SHARE * bufferBytes;
    this.#buffer = buffer;
    this.#lanes = lanes;
    this.#kafka = kafka;
  }

  /** Makes the newest record of a lane that is with no thread its first, or the newest that may stand for all before it. */
  skipToNewest(lane: number): void {
    const lanes = this.#lanes;
    const { table } = this.#buffer;
    let id = lanes.headOf(lane);
    if (lanes.nextOf(id) === NONE) return;
    const survivors = this.#survivorsOf(id);
    const behind = survivors.get(id) ?? [];
    survivors.delete(id);
    let bytes = behind.reduce((sum, older) => sum + table.chargeOf(older), 0);
    // Two keys can share a lane, and neither stands for the other.
    for (let next = lanes.nextOf(id); next !== NONE && this.#kafka.sameKey(id, next); next = lanes.nextOf(id)) {
      if ((bytes += table.chargeOf(id)) > this.#mostBytes) break;
      lanes.removeFirst(lane);
      table.moveTo(id, RecordState.Superseded);
      behind.push(id);
      id = next;
    }
    if (behind.length > 0) survivors.set(id, behind);
  }

  /** Only for the oldest record of its partition or of a parked key, which is the first of its list. */
  survivorOf(oldest: number): number | undefined {
    if (this.#buffer.table.stateOf(oldest) !== RecordState.Superseded) return undefined;
    if (this.#buffer.ownerOf(oldest).state !== 'active') return undefined;
    for (const [survivor, behind] of this.#survivorsOf(oldest)) if (behind[0] === oldest) return survivor;
    return undefined;
  }

  /** Takes those that finish with this record. */
  take(id: number): readonly number[] | undefined {
    const survivors = this.#survivorsOf(id);
    const behind = survivors.get(id);
    survivors.delete(id);
    return behind;
  }

  /** A lane's first record will not run, so the one before it takes its place. False when there is none. */
  fallBack(lane: number): boolean {
    const head = this.#lanes.headOf(lane);
    const survivors = this.#survivorsOf(head);
    const behind = survivors.get(head);
    const id = behind?.pop();
    if (!behind || id === undefined) return false;
    survivors.delete(head);
    if (behind.length > 0) survivors.set(id, behind);
    this.#lanes.replaceFirst(lane, id);
    return true;
  }

  audit(partition: Partition): void {
    const { table } = this.#buffer;
    let kept = 0;
    for (const [survivor, behind] of this.#behind.get(partition) ?? []) {
      invariant(this.#lanes.headOf(this.#lanes.laneOf(survivor)) === survivor, 'a survivor heads no lane', survivor);
      kept += behind.length;
    }
    const superseded = [...partition.tracker.ids()].filter((id) => table.stateOf(id) === RecordState.Superseded);
    invariant(kept === superseded.length, 'a superseded record has no survivor', partition.id);
  }

  #survivorsOf(id: number): Map<number, number[]> {
    const owner = this.#buffer.ownerOf(id);
    let survivors = this.#behind.get(owner);
    if (!survivors) this.#behind.set(owner, (survivors = new Map<number, number[]>()));
    return survivors;
  }
}
