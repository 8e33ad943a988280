import type { Commit, LogBound, Reply } from '../core/common/index.js';
import { splitCommits } from '../protocol/commit-size.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { NativeClient, NativeReply } from './addon.js';
import { boundsOf, commitCodesOf, commitsOf } from './answers.js';

const LOG_END = -1;
const LOG_START = -2;

/** Pairs a client's requests with the replies that its polls bring. */
export class Requests {
  readonly #client: NativeClient;
  readonly #waiting = new Map<number, (reply: NativeReply) => void>();
  #lastId = 0;

  constructor(client: NativeClient) {
    this.#client = client;
  }

  /** The id under which to make a request. */
  expect(done: (reply: NativeReply) => void): number {
    this.#waiting.set(++this.#lastId, done);
    return this.#lastId;
  }

  deliver(id: number, reply: NativeReply): void {
    const done = this.#waiting.get(id);
    this.#waiting.delete(id);
    done?.(reply);
  }

  /** In as many requests as it takes. They leave together, so all are of one member and generation. */
  commit(commits: readonly Commit[], groupId: string, done: (codes: number[]) => void): void {
    const parts = splitCommits(commits, groupId);
    const codes: number[][] = [];
    let left = parts.length;
    parts.forEach((part, i) => {
      const id = this.expect((reply) => {
        codes[i] = commitCodesOf(part, reply);
        if (--left === 0) done(codes.flat());
      });
      const code = this.#client.commit(id, part);
      if (code) queueMicrotask(() => this.deliver(id, { code, message: '', partitions: [] }));
    });
  }

  committed(partitions: readonly TopicPartition[], done: (commits: (Commit | undefined | Error)[]) => void): void {
    const id = this.expect((reply) => done(commitsOf(partitions, reply)));
    this.#client.committed(id, partitions);
  }

  /** The reply waits for the slowest of the partitions' leaders. */
  bounds(
    partitions: readonly TopicPartition[],
    which: 'start' | 'end' | number,
    stable: boolean,
    done: (bounds: (LogBound | Error)[]) => void,
  ): void {
    const offset = which === 'start' ? LOG_START : which === 'end' ? LOG_END : Math.max(0, Math.floor(which));
    const id = this.expect((reply) => done(boundsOf(partitions, reply)));
    this.#client.listOffsets(
      id,
      partitions.map(({ topic, partition }) => ({ topic, partition, offset })),
      stable,
    );
  }

  /** For tools, which need them all. */
  offsets(partitions: readonly TopicPartition[], which: 'start' | 'end', stable: boolean, done: Reply<number[]>): void {
    this.bounds(partitions, which, stable, (bounds) => {
      const all = allOrError(bounds);
      done(all instanceof Error ? all : all.map(({ offset }) => offset));
    });
  }
}

export function allOrError<T>(answers: readonly (T | Error)[]): T[] | Error {
  return answers.find((answer) => answer instanceof Error) ?? (answers as T[]);
}
