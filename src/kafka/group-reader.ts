import type { Commit, Reply } from '../core/common/index.js';
import type { TopicPartition } from '../protocol/messages.js';
import { Consumer } from './consumer.js';
import type { TokenFeed } from './login.js';
import { allOrError } from './requests.js';

/** As librdkafka shows it. */
const NO_COMMIT = { offset: -1001, leaderEpoch: -1, metadata: '' };

const ignore = (): void => undefined;

/** Reads groups' commits from outside, each through a consumer that never joins. */
export class GroupReader {
  readonly #properties: Record<string, string>;
  readonly #tokens: TokenFeed | undefined;
  readonly #consumers = new Map<string, Promise<Consumer>>();
  #closed = false;

  constructor(properties: Record<string, string>, tokens: TokenFeed | undefined) {
    this.#tokens = tokens;
    this.#properties = properties;
  }

  committed(group: string, partitions: readonly TopicPartition[], done: Reply<Commit[]>): void {
    const consumer = this.#consumers.get(group) ?? this.#connect(group);
    this.#consumers.set(group, consumer);
    const answer = (_: unknown, commits: readonly (Commit | undefined | Error)[]): void =>
      done(allOrError(commits.map((commit, i) => commit ?? { ...partitions[i], ...NO_COMMIT })));
    consumer.then((connected) => connected.committed(partitions, answer)).catch(done);
  }

  close(): void {
    this.#closed = true;
    for (const consumer of this.#consumers.values()) consumer.then((connected) => connected.close()).catch(ignore);
  }

  async #connect(group: string): Promise<Consumer> {
    const properties = { ...this.#properties, 'group.id': group };
    const consumer = await Consumer.create({ properties, tokens: this.#tokens, eager: false });
    const wake = (): void => (this.#closed ? undefined : consumer.poll());
    consumer.listen({
      wake,
      assigned: ignore,
      revoked: ignore,
      readable: ignore,
      fatal: ignore,
      problem: ignore,
      log: ignore,
    });
    wake();
    return consumer;
  }
}
