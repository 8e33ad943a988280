import { nameOf } from '../core/partition.js';
import type { Commit, Reply } from '../core/ports.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { NativeClient, NativePartition, NativeReply } from './addon.js';
import { KafkaError } from './errors.js';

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

  committed(partitions: readonly TopicPartition[], done: Reply<Commit[]>): void {
    const id = this.expect((reply) => done(inOrder(partitions, reply)));
    this.#client.committed(id, partitions);
  }

  offsets(partitions: readonly TopicPartition[], which: 'start' | 'end', stable: boolean, done: Reply<number[]>): void {
    const offset = which === 'start' ? LOG_START : LOG_END;
    const id = this.expect((reply) => {
      const found = inOrder(partitions, reply);
      done(found instanceof Error ? found : found.map((each) => each.offset));
    });
    this.#client.listOffsets(
      id,
      partitions.map(({ topic, partition }) => ({ topic, partition, offset })),
      stable,
    );
  }

  topicIds(topics: readonly string[], done: Reply<Map<string, string>>): void {
    const id = this.expect(({ code, message, topics: found = [] }) => {
      // Brokers before 2.8 have no topic ids, and give zeros.
      const known = found.filter((each) => !/^A+$/.test(each.id));
      done(code ? new KafkaError(code, message) : new Map(known.map((each) => [each.topic, each.id])));
    });
    this.#client.describeTopics(id, topics);
  }
}

export function byName(partitions: readonly NativePartition[]): Map<string, NativePartition> {
  return new Map(partitions.map((each) => [nameOf(each), each]));
}

function inOrder(asked: readonly TopicPartition[], reply: NativeReply): NativePartition[] | Error {
  if (reply.code) return new KafkaError(reply.code, reply.message);
  const answers = byName(reply.partitions);
  const found: NativePartition[] = [];
  for (const name of asked.map(nameOf)) {
    const answer = answers.get(name);
    if (!answer) return new Error(`the broker left out ${name}`);
    if (answer.code) return new KafkaError(answer.code, `${name}: ${new KafkaError(answer.code).message}`);
    found.push(answer);
  }
  return found;
}
