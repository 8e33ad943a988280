import type { SentRecord } from './types.js';

const MARK = Symbol.for('keylane.ProduceError');

/** Kafka has not acknowledged a record. */
export class ProduceError extends Error {
  override readonly name = 'ProduceError';
  /** False: it is certainly not in the log, so sending it again repeats nothing. For a batch, that holds of all its records. */
  readonly mayBeWritten: boolean;
  /** The record is not at fault, so the same one may be accepted later. */
  readonly retriable: boolean;
  /** Only from `sendBatch`: what became of each record. */
  readonly results?: readonly (SentRecord | ProduceError)[];

  constructor(message: string, facts: Pick<ProduceError, 'mayBeWritten' | 'retriable' | 'results'>) {
    super(message);
    this.mayBeWritten = facts.mayBeWritten;
    this.retriable = facts.retriable;
    if (facts.results) this.results = facts.results;
    Object.defineProperty(this, MARK, { value: true });
  }

  /** A process can load this module twice, by `import` and by `require`. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return typeof value === 'object' && value !== null && MARK in value;
  }
}
