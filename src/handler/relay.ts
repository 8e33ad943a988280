import type { Logger } from 'pino';
import type { OutgoingRecord } from '../protocol/messages.js';
import { PermanentError } from './errors.js';
import { RELAY_MARK } from './marks.js';
import type { Context, KafkaRecord, ProducedRecord } from './types.js';

/** The steps of `produce` one by one, so that the Postgres helper can put a COMMIT between them. */
export interface Relay {
  /** Gives the bytes to send. Throws for bad input. */
  prepare(record: ProducedRecord): OutgoingRecord;
  /** Rejects if Kafka is known to refuse it. */
  check(record: OutgoingRecord): Promise<void>;
  send(record: OutgoingRecord): Promise<void>;
  /** Stored events are unsent. The call fails with this, in place of a send's own error, even if its handler catches it. */
  fail(error: Error): void;
  readonly guard: ProduceGuard;
  /** Only under exactly once. `send` then still writes at once, outside any transaction. */
  readonly keeper?: Keeper;
}

export interface Keeper {
  /** It reaches Kafka if this call finishes, and is committed. Rejects if Kafka would refuse it. */
  keep(record: OutgoingRecord): Promise<void>;
  /** The work is done once this call has finished and is committed, unless the thread ends first. */
  afterCommit(work: () => Promise<void>): void;
  /** Of the record's partition. It says false while it cannot tell, and in a replay true. */
  hasFinished(record: KafkaRecord, offset: number): Promise<boolean>;
  /** The call's records, but for those that `fail` has stopped so far. */
  finishing(): readonly KafkaRecord[];
  /** If `fail` stops this record, what the call has kept is void, and the batch's other records run again. */
  tieTo(record: KafkaRecord): void;
}

export type Produce = Context['produce'] & { [RELAY_MARK]?: { [RELAY_MARK](): Relay } };

/** Undefined for a function that is not Keylane's own. */
export function relayBehind(produce: Produce | undefined): Relay | undefined {
  return produce?.[RELAY_MARK]?.[RELAY_MARK]();
}

const ADVICE = 'Use the produce that the wrapped function is given beside db: (record, { db, produce }) => …';

/** Refuses a call's own `produce` once the call has made a claim: no retry would come back to send that event. */
export class ProduceGuard {
  /** The first refusal. The transaction must not commit after it. */
  refusal: Error | undefined;
  #open = 0;
  #committed = false;

  begin(): void {
    this.#open++;
  }

  end(committed: boolean): void {
    this.#open--;
    this.#committed ||= committed;
  }

  check(context: { readonly log: Logger }): void {
    if (this.#open === 0 && !this.#committed) return;
    // A retry would meet the claim, and finish as if nothing were missing. A dead letter shows which record lacks its event.
    const refusal = this.#committed
      ? new PermanentError(`produce() was called after idempotent() had committed, and nothing was sent. ${ADVICE}`)
      : new TypeError(`the outer context's produce() was called inside idempotent(), and nothing was sent. ${ADVICE}`);
    if (!this.refusal) context.log.error({ event: 'produce-refused' }, refusal.message);
    this.refusal ??= refusal;
    throw refusal;
  }
}
