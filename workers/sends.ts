import type { Sendable } from '../src/protocol/outgoing-slab.js';
import type { Receipt, Sender } from './sender.js';

const ignore = (): undefined => undefined;

/** One record that an attempt produces. */
export class Send implements Receipt {
  number = -1;
  readonly acknowledged: Promise<void>;
  endSpan: ((error?: Error) => void) | undefined;

  readonly #sends: Sends;
  #resolve: (() => void) | undefined;
  #reject: (error: Error) => void = ignore;

  constructor(sends: Sends) {
    this.#sends = sends;
    this.acknowledged = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  get settled(): boolean {
    return this.#resolve === undefined;
  }

  settle(error?: Error): void {
    const resolve = this.#resolve;
    if (!resolve) return;
    this.#resolve = undefined;
    this.endSpan?.(error);
    if (error) {
      // The failure is the record's, awaited or not. Unhandled, it would end the thread.
      this.acknowledged.catch(ignore);
      this.#reject(error);
    } else {
      resolve();
    }
    this.#sends.settled(error);
  }
}

/** What one attempt has produced. */
export class Sends {
  /** The first, unless stored events are unsent. */
  error: Error | undefined;
  pending = 0;

  readonly #sender: Sender;
  /** All that are pending, and some that have settled. */
  #recent: Send[] = [];
  #onSettled: (() => void) | undefined;

  constructor(sender: Sender) {
    this.#sender = sender;
  }

  begin(): Send {
    const send = new Send(this);
    if (this.#recent.length > 2 * this.pending + 16) this.#recent = this.#recent.filter(({ settled }) => !settled);
    this.#recent.push(send);
    this.pending++;
    return send;
  }

  start(send: Send, record: Sendable): void {
    this.#sender.send(record, send);
  }

  settled(error: Error | undefined): void {
    this.error ??= error;
    if (--this.pending > 0) return;
    const onSettled = this.#onSettled;
    this.#onSettled = undefined;
    onSettled?.();
  }

  whenSettled(callback: () => void): void {
    this.#onSettled = callback;
  }

  giveUp(reason: Error): void {
    for (const send of this.#recent) {
      if (!send.settled) this.#sender.withdraw(send);
      send.settle(reason);
    }
  }
}
