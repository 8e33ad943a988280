import { NONE } from '../../protocol/slab.js';
import type { Partition } from '../group/index.js';

const LEAST_STEP = 16;
const MOST_STEP = 1024;

/**
 * Lets a partition start only records that an accepted commit has announced. If the process ends again, the next owner
 * then knows which few can be the cause.
 */
export class Fence {
  /** Records below this offset may start. */
  offset = 0;

  readonly #partition: Partition;
  /** The last owner had records under way up to here, so steps are short. */
  readonly #doubtful: number;
  #step = LEAST_STEP;
  #announced: { offset: number; version: number } | undefined;

  constructor(partition: Partition, doubtful: number) {
    this.#partition = partition;
    this.#doubtful = doubtful;
  }

  /** `announce` puts an offset in the next commit, and returns the version that has it. */
  tick(announce: (offset: number) => number): void {
    const { tracker, committedVersion } = this.#partition;
    if (this.#announced) {
      if (committedVersion < this.#announced.version) return;
      const wanted = tracker.edge >= this.offset && tracker.edge >= this.#doubtful;
      this.#step = wanted ? Math.min(MOST_STEP, 2 * this.#step) : Math.max(LEAST_STEP, this.#step / 2);
      this.offset = this.#announced.offset;
      this.#announced = undefined;
      return;
    }
    let id = tracker.waiting;
    let left = this.#step;
    for (; id !== NONE && left > 0; left--) id = tracker.after(id);
    const offset = id === NONE ? tracker.next + left : tracker.offsetOf(id);
    if (offset - this.offset >= this.#step / 2) this.#announced = { offset, version: announce(offset) };
  }
}
