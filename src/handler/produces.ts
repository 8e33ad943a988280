import type { Logger } from 'pino';
import type { Produce } from './relay.js';

/** Keeps account of what a handler produces, whether or not it awaits it. */
export class Produces {
  readonly #send: Produce;
  readonly #context: { readonly log: Logger };
  readonly #pending = new Set<Promise<void>>();
  #failed: { error: unknown } | undefined;
  #closed = false;

  constructor(send: Produce, context: { readonly log: Logger }) {
    this.#send = send;
    this.#context = context;
  }

  readonly produce: Produce = (record) => this.watch(() => this.#send(record));

  watch(send: () => Promise<void>): Promise<void> {
    const acknowledged = (async () => {
      if (!this.#closed) return send();
      const message = 'produce() was called after its record had ended, and nothing was sent: await what calls it';
      this.#context.log.error(message);
      throw new Error(message);
    })();
    const watched = acknowledged
      .catch((error: unknown) => void (this.#failed ??= { error }))
      .finally(() => this.#pending.delete(watched));
    this.#pending.add(watched);
    return acknowledged;
  }

  fail(error: unknown): void {
    this.#failed = { error };
  }

  /** Waits for every acknowledgement, and takes no more. It throws the first failure, even one that was caught. */
  async finish(): Promise<void> {
    while (this.#pending.size > 0) await Promise.all(this.#pending);
    this.close();
    if (this.#failed) throw this.#failed.error;
  }

  close(): void {
    this.#closed = true;
  }
}
