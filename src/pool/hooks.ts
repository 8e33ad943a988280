import { nameOf, type Assignment } from '../core/common/index.js';
import type { Failure, Routed } from '../protocol/messages.js';
import type { Supervisor } from './supervisor.js';
import type { Answer, Thread } from './thread.js';

/**
 * Runs the partition hooks across threads that come and go. It keeps one rule: a thread that takes records has run
 * `onAssigned` for every partition that may have records.
 */
export class Hooks {
  readonly #supervisors: readonly Supervisor[];
  /** The ids of the assignments, whether or not `onAssigned` has succeeded. */
  readonly #owned = new Set<number>();
  /** By assignment id, those for which it has. A new thread needs only these, so one that keeps failing holds no thread up. */
  readonly #started = new Map<number, Assignment>();
  /** By thread, the end of its last `onRevoked` or `onLost`. */
  readonly #released = new WeakMap<Thread, Promise<unknown>>();
  readonly #waiting: (() => void)[] = [];
  #turn = 0;

  constructor(supervisors: readonly Supervisor[]) {
    this.#supervisors = supervisors;
  }

  async assign(partitions: readonly Assignment[]): Promise<Failure | undefined> {
    for (const { assignmentId } of partitions) this.#owned.add(assignmentId);
    // Another thread can come up during each round.
    for (;;) {
      const owned = partitions.filter(({ assignmentId }) => this.#owned.has(assignmentId));
      const serving = this.#serving();
      const untold = serving.filter((thread) => !owned.every((partition) => thread.knows(partition)));
      if (serving.length === 0) {
        await this.#nextThread();
      } else if (untold.length > 0) {
        const failure = (await Promise.all(untold.map((thread) => thread.hook('onAssigned', owned)))).find(Boolean);
        if (failure) return failure;
      } else {
        for (const partition of owned) this.#started.set(partition.assignmentId, partition);
        return undefined;
      }
    }
  }

  async release(name: 'onRevoked' | 'onLost', partitions: readonly Assignment[]): Promise<Failure | undefined> {
    for (const { assignmentId } of partitions) {
      this.#owned.delete(assignmentId);
      this.#started.delete(assignmentId);
    }
    const answers = this.#supervisors.flatMap(({ thread }) => {
      if (!thread?.calls || thread.ending) return [];
      const answer = thread.hook(name, partitions);
      this.#released.set(thread, answer);
      return answer;
    });
    return (await Promise.all(answers)).find(Boolean);
  }

  /** For a thread that leaves while its partitions stay. */
  dismiss(thread: Thread): Promise<Failure | undefined> {
    return thread.hook('onRevoked', [...this.#started.values()]);
  }

  async startOffset(partition: Routed & { committed: number | undefined }): Promise<Answer> {
    for (;;) {
      const serving = this.#serving();
      if (serving.length > 0) return serving[this.#turn++ % serving.length].call({ name: 'startOffset', partition });
      await this.#nextThread();
      // Nobody needs the answer for a partition that has gone meanwhile.
      if (![...this.#started.values()].some((each) => nameOf(each) === nameOf(partition))) return {};
    }
  }

  /** `done` must put the thread to work before it returns, or a partition could start that the thread has missed. */
  async introduce(thread: Thread, done: (failure?: Failure) => void): Promise<void> {
    for (;;) {
      const unknown = [...this.#started.values()].filter((partition) => !thread.knows(partition));
      if (unknown.length === 0) break;
      const failure = await thread.hook('onAssigned', unknown);
      if (failure) return done(failure);
      // A partition may have gone and come back meanwhile, and its hooks must run in that order.
      await this.#released.get(thread);
    }
    done();
    for (const resume of this.#waiting.splice(0)) resume();
  }

  #serving(): Thread[] {
    return this.#supervisors.flatMap(({ serving }) => serving ?? []);
  }

  #nextThread(): Promise<void> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }
}
