import type { Failure } from '../../protocol/messages.js';

/** Failures are kept whole up to this many characters in all, and with a short message up to the second. */
const WHOLE_CHARS = 2 ** 21;
const MOST_CHARS = 3 * 2 ** 21;
/** As much as a dead letter's header shows. */
const SHORT_MESSAGE_CHARS = 1024;
const NOT_KEPT = 'its message was not kept, because too many failed records were waiting at once';

/** All that a record needs of its failure unless it is dead-lettered for it. */
export function withoutText({ kind, name, delayMs, blameless, unreachable }: Failure): Failure {
  return { kind, name, message: NOT_KEPT, delayMs, blameless, unreachable };
}

/** Bounds the messages and stacks that wait for their dead letters. They lie outside the buffer's budget. */
export class FailureTexts {
  #chars = 0;

  /** Returns as much of the failure as there is room for. Give that to `release`, once. */
  keep(failure: Failure): Failure {
    const kept = this.#fit(failure);
    this.#chars += charsOf(kept);
    return kept;
  }

  /** Returns what is left of a failure that `keep` or `withoutText` gave. */
  release(kept: Failure): Failure {
    this.#chars -= charsOf(kept);
    return withoutText(kept);
  }

  #fit(failure: Failure): Failure {
    if (this.#chars + charsOf(failure) <= WHOLE_CHARS) return failure;
    const message = failure.message.slice(0, SHORT_MESSAGE_CHARS);
    if (this.#chars + message.length > MOST_CHARS) return withoutText(failure);
    // A slice would keep the whole of the string that it was cut from.
    return { ...withoutText(failure), message: structuredClone(message) };
  }
}

function charsOf({ message, stack = '' }: Failure): number {
  return (message === NOT_KEPT ? 0 : message.length) + stack.length;
}
