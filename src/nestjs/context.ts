import { KafkaContext } from '@nestjs/microservices';
import type { Context, KafkaRecord } from '../handler/types.js';
import { producerFace } from './kafkajs-faces.js';
import { metadataOf, type IncomingMessage } from './messages.js';

type Args = ConstructorParameters<typeof KafkaContext>[0];

/** Awaiting delays no poll, so there is nothing to do. */
const heartbeat = (): Promise<void> => Promise.resolve();

/** What `@Ctx()` gives: Nest's KafkaContext, and what only Keylane knows. */
export class KeylaneContext extends KafkaContext {
  readonly #record: KafkaRecord;
  readonly #context: Context;

  constructor(record: KafkaRecord, context: Context, raw: IncomingMessage, parsed: unknown, consumer: object) {
    const producer = producerFace(async (records) => {
      await Promise.all(records.map(context.produce));
      return [];
    });
    super([parsed, raw.partition, raw.topic, consumer, heartbeat, producer, metadataOf(raw)] as unknown as Args);
    this.#record = record;
    this.#context = context;
  }

  /** With its bytes, and the `id` that is the same on every delivery. */
  getRecord(): KafkaRecord {
    return this.#record;
  }

  /** Aborted on timeout, on lost ownership and when a drain runs out. */
  getSignal(): AbortSignal {
    return this.#context.signal;
  }

  /** From 1. */
  getAttempt(): number {
    return this.#context.attempt;
  }
}
