import type { Registry } from 'prom-client';
import type { ConsumerOptions } from '../consumer/types.js';
import type { ProducedRecord } from '../handler/types.js';

/** They mean what a consumer's do, and it can be given a consumer's `kafka`. */
export interface ProducerOptions extends Pick<ConsumerOptions, 'kafka' | 'auth' | 'logger' | 'logLevel' | 'tracing'> {
  /** The memory for records that Kafka has not acknowledged, 128 MiB by default. Past it, a send is refused. */
  bufferBytes?: number | string;
}

export interface SentRecord {
  topic: string;
  partition: number;
  /** -1 when a retry found the record written already, and the broker no longer knew where. */
  offset: number;
}

export interface Producer {
  /** Resolves when Kafka has the record. Otherwise it rejects with a `ProduceError`, or for bad input a `TypeError`. */
  send(record: ProducedRecord): Promise<SentRecord>;
  /** Resolves when Kafka has them all, in their order. It is no transaction: the error's `results` say which were written. */
  sendBatch(records: readonly ProducedRecord[]): Promise<SentRecord[]>;
  /** Waits for all that was sent, and takes no more. It never rejects. */
  close(): Promise<void>;
  /** Its metrics. They are in no other registry. */
  readonly registry: Registry;
}
