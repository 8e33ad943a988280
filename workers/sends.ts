import type { Receipt, Sender } from './sender.js';

type Resolve = (outcome?: Promise<void>) => void;

const ignore = (): undefined => undefined;
/** Of the newest promise. A closure to catch it would cost each send more than its promise does. */
let lastResolve: Resolve | undefined;
const catchResolve = (resolve: Resolve): void => void (lastResolve = resolve);

/** One record that an attempt produces. */
export class Send implements Receipt {
  number = -1;
  readonly acknowledged: Promise<void>;
  endSpan: ((error?: Error) => void) | undefined;
  /** Its neighbours among those that are pending. Thousands of attempts can wait at once, so each must be small. */
  older: Send | undefined;
  newer: Send | undefined;

  readonly #sends: Sends;
  #resolve: Resolve | undefined;

  constructor(sends: Sends) {
    this.#sends = sends;
    this.acknowledged = new Promise(catchResolve);
    this.#resolve = lastResolve;
  }

  get pending(): boolean {
    return this.#resolve !== undefined;
  }

  settle(error?: Error): void {
    const resolve = this.#resolve;
    if (!resolve) return;
    this.#resolve = undefined;
    this.endSpan?.(error);
    // The failure is the record's, awaited or not. Unhandled, it would end the thread.
    if (error) this.acknowledged.catch(ignore);
    resolve(error && Promise.reject(error));
    this.#sends.settled(this, error);
  }
}

/** What one attempt has produced. */
export class Sends {
  /** The first, unless stored events are unsent. */
  error: Error | undefined;

  readonly #sender: Sender;
  #newest: Send | undefined;
  #onSettled: (() => void) | undefined;

  constructor(sender: Sender) {
    this.#sender = sender;
  }

  get pending(): boolean {
    return this.#newest !== undefined;
  }

  begin(): Send {
    const send = new Send(this);
    send.older = this.#newest;
    if (this.#newest) this.#newest.newer = send;
    return (this.#newest = send);
  }

  settled({ older, newer }: Send, error: Error | undefined): void {
    this.error ??= error;
    if (older) older.newer = newer;
    if (newer) newer.older = older;
    else this.#newest = older;
    if (this.#newest) return;
    const onSettled = this.#onSettled;
    this.#onSettled = undefined;
    onSettled?.();
  }

  whenSettled(callback: () => void): void {
    this.#onSettled = callback;
  }

  giveUp(reason: Error): void {
    for (let send = this.#newest; send; send = this.#newest) {
      this.#sender.withdraw(send);
      send.settle(reason);
    }
  }
}
