/** Errors are known by this mark and not by their class, which a bundler may have copied. */
export const KIND = Symbol.for('keylane.error');
/** On a RetryLaterError that every record of a kind gets until somebody steps in: a few words on why, for the status. */
export const WAITS_FOR = Symbol.for('keylane.waitsFor');

/** So `instanceof` holds for another copy's errors too. A subclass is known only by its prototype. */
function knownByMark(type: new () => Error, kind: string): void {
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      if (this !== type) return Function.prototype[Symbol.hasInstance].call(this, value);
      return (value as { [KIND]?: unknown } | null | undefined)?.[KIND] === kind;
    },
  });
}

/** The record can never succeed: it goes to the dead-letter topic at once. */
export class PermanentError extends Error {
  constructor(message?: string, options?: ErrorOptions) {
    super(message, options);
    this.name = 'PermanentError';
    Object.defineProperty(this, KIND, { value: 'permanent' });
  }
}

export interface RetryLaterOptions extends ErrorOptions {
  /** How long to wait, in place of the usual backoff. */
  delayMs?: number;
}

/** A dependency is down: the record runs again later, and uses up no attempt. */
export class RetryLaterError extends Error {
  readonly delayMs: number | undefined;

  constructor(message?: string, options: RetryLaterOptions = {}) {
    super(message, options);
    this.name = 'RetryLaterError';
    this.delayMs = options.delayMs;
    Object.defineProperty(this, KIND, { value: 'retry-later' });
  }
}

knownByMark(PermanentError, 'permanent');
knownByMark(RetryLaterError, 'retry-later');
