import { monotonicMs } from '../protocol/clock.js';

/** How long a request to join, which may be on its way, is given to be answered. */
const JOIN_ANSWER_MS = 500;

export interface LeavingClient {
  /** It has asked to join, and has no fatal error. */
  isSubscribed(): boolean;
  /** It knows that the group has taken it in, and has not said that it leaves. */
  isMember(): boolean;
  /** A close would not tell the group. */
  mustUnsubscribe(): boolean;
  unsubscribe(): void;
  /** False when there is nothing to wait for. */
  close(): boolean;
  isClosed(): boolean;
}

/**
 * Takes a member out of its group. librdkafka's close alone does not tell the group if the join is still unanswered, or
 * if a cooperative member owns nothing. The others would then wait for its session to end.
 */
export class Leaving {
  readonly #client: LeavingClient;
  readonly #joinedByMs = monotonicMs() + JOIN_ANSWER_MS;
  #step: 'joining' | 'unsubscribing' | 'closing' | 'over' = 'joining';

  constructor(client: LeavingClient) {
    this.#client = client;
  }

  /** Call it after each poll. True when the client has closed. */
  advance(): boolean {
    const client = this.#client;
    if (!client.isSubscribed()) this.closeNow();
    if (this.#step === 'joining') this.#awaitJoin();
    // An unsubscribe waits for a rebalance that is under way.
    if (this.#step === 'unsubscribing' && !client.isMember()) this.closeNow();
    return this.#step === 'over' || (this.#step === 'closing' && client.isClosed());
  }

  closeNow(): void {
    if (this.#step === 'joining' || this.#step === 'unsubscribing')
      this.#step = this.#client.close() ? 'closing' : 'over';
  }

  #awaitJoin(): void {
    const client = this.#client;
    const isMember = client.isMember();
    if (isMember && client.mustUnsubscribe()) {
      this.#step = 'unsubscribing';
      client.unsubscribe();
    } else if (isMember || monotonicMs() >= this.#joinedByMs) {
      this.closeNow();
    }
  }
}
