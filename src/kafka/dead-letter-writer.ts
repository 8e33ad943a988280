import type { OutgoingRecord } from '../protocol/messages.js';
import { isTooLarge, type KafkaError } from './errors.js';
import type { Producer } from './producer.js';
import { codecOf, requestBytes } from './record-size.js';

/** Event Hubs refuses nothing above this: it closes the connection. Kafka's own default is only 2 KB more. */
const SAFE_BYTES = 1_046_528;
/** It finds repeats megabytes apart, where gzip looks back 32 KB. */
const TIGHTEST = { 'compression.codec': 'zstd', 'compression.level': '12' };

type Done = (error?: KafkaError) => void;

/** A record that fitted its source must fit as a dead letter, so one that is too large is tried in smaller forms. */
export class DeadLetterWriter {
  readonly #properties: Record<string, string>;
  readonly #usual: () => Producer;
  readonly #create: (properties: Record<string, string>) => Producer;
  #tight: Producer | undefined;

  constructor(
    properties: Record<string, string>,
    usual: () => Producer,
    create: (properties: Record<string, string>) => Producer,
  ) {
    this.#properties = properties;
    this.#usual = usual;
    this.#create = create;
  }

  /** `brief` is the same with less of its error, because the record matters more than the reason. */
  write(whole: OutgoingRecord, brief: () => OutgoingRecord, done: Done): void {
    const isSafe = (record: OutgoingRecord): boolean => requestBytes(record, this.#properties) <= SAFE_BYTES;
    const first = isSafe(whole) || !isSafe(brief()) ? whole : brief();
    const sendBy = (producer: Producer, sent: Done): void =>
      void producer.send(first, (error) => (error && isTooLarge(error) ? producer.send(brief(), sent) : sent(error)));
    sendBy(this.#usual(), (error) => {
      const tight = error && isTooLarge(error) ? this.#openTight() : undefined;
      // If the broker takes no zstd either, the size is still the cause.
      if (tight) sendBy(tight, (again) => done(again && error));
      else done(error);
    });
  }

  close(): void {
    this.#tight?.close();
  }

  /** Not against the user's own choice of a codec or a limit. */
  #openTight(): Producer | undefined {
    if (codecOf(this.#properties) !== undefined || 'message.max.bytes' in this.#properties) return undefined;
    try {
      return (this.#tight ??= this.#create({ ...this.#properties, ...TIGHTEST }));
    } catch {
      // A file that the settings name has gone. The dead letter is tried again.
      return undefined;
    }
  }
}
