import type { Pool } from 'pg';
import { RetryLaterError } from '../handler/errors.js';
import { relayBehind, type Keeper, type Relay } from '../handler/relay.js';
import type { Context } from '../handler/types.js';
import type { OutgoingRecord } from '../protocol/messages.js';
import { carrierOf } from './carrier.js';
import type { OutboxTable } from './outbox-table.js';
import { Recovery, type Carried, type Meeting, type Plan } from './recovery.js';
import { retryLater, Transaction } from './transaction.js';

/** A clean stop waits for a deletion that no call's signal bounds. */
const DELETION_MS = 10_000;

/** By call: the transactions whose events it has kept, through whichever wrapper. */
const KEPT = new WeakMap<Keeper, Set<string>>();

/**
 * Sends stored events. A record finishes only once their rows are gone, so a row is never older than its key's latest
 * event: a repeat cannot end a key's events with an old one, and the table holds only what Kafka may lack.
 *
 * With exactly once, events are kept for Kafka's transaction, and their rows go when that has committed. Those that a
 * crash leaves then are not pruned: they look like the unsent ones of a carrier that was dead-lettered or skipped.
 */
export class Outbox {
  readonly table: OutboxTable;
  readonly #pool: Pool;
  readonly #recovery: Recovery;
  /** Published, but their deletion failed. No record will come back for them, so they join the next one. */
  readonly #undeleted: string[] = [];
  /** The deletion that has not begun yet. */
  #next: { transactionIds: string[]; signals: AbortSignal[]; done: Promise<void> } | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(pool: Pool, table: OutboxTable) {
    this.#pool = pool;
    this.table = table;
    this.#recovery = new Recovery(table);
  }

  /** For a transaction that has just committed. */
  async send(context: Context<unknown>, transactionId: string, events: readonly OutgoingRecord[]): Promise<void> {
    const relay = relayOf(context);
    const refused = await sendAll(relay, events);
    if (refused) failUnsent(relay, refused.error);
    await untilAborted(this.#delete(transactionId, context.signal), context.signal).catch((error: unknown) => {
      throw retryLater('events were sent, but cannot be deleted from the outbox', error);
    });
  }

  /** With exactly once: publishes these events if the call finishes their carriers. */
  async keep(context: Context<unknown>, carried: readonly Carried[]): Promise<void> {
    const relay = relayOf(context);
    const { keeper } = relay;
    if (!keeper) return;
    const kept = keptBy(keeper);
    const checks: Promise<void>[] = [];
    for (const { transactionId, carrier, events } of carried) {
      if (kept.has(transactionId)) continue;
      kept.add(transactionId);
      keeper.tieTo(carrier);
      keeper.afterCommit(() => this.#deletePublished(transactionId));
      for (const event of events) checks.push(keeper.keep(event));
    }
    for (const result of await Promise.allSettled(checks))
      if (result.status === 'rejected') failUnsent(relay, result.reason);
  }

  /** For transactions whose claims a record has met. It sends what needs no carrier, and plans for the rest. */
  async meet(context: Context<unknown>, meeting: Meeting): Promise<Plan> {
    const { keeper } = relayOf(context);
    const { transactionIds } = meeting;
    const ordinary = keeper ? transactionIds.filter((id) => !carrierOf(id)) : transactionIds;
    if (ordinary.length > 0) await this.#sendAgain(context, ordinary);
    if (!keeper || ordinary.length === transactionIds.length) return { carried: [], waiting: new Map() };
    let transaction: Transaction | undefined;
    try {
      transaction = await Transaction.connect(this.#pool, context.signal);
      const call = { keeper, log: context.log, kept: keptBy(keeper) };
      const plan = await this.#recovery.plan(transaction.client, call, meeting);
      transaction.release();
      return plan;
    } catch (error) {
      await transaction?.rollBack(error);
      throw retryLater('stored events cannot be read from the outbox', error);
    }
  }

  /**
   * The rows stay locked meanwhile: a batch's records can come again
   * in several threads, and none may send its events late, after another has gone on to newer ones.
   */
  async #sendAgain(context: Context<unknown>, transactionIds: readonly string[]): Promise<void> {
    const unusable = (error: unknown): never => {
      throw retryLater('stored events cannot be taken from the outbox', error);
    };
    const transaction = await Transaction.connect(this.#pool, context.signal).catch(unusable);
    try {
      const events = await this.table.take(transaction.client, transactionIds).catch(unusable);
      await resend(relayOf(context), events);
      await transaction.commit().catch(unusable);
      if (events.length === 0) return;
      context.log.info({ event: 'outbox-sent', events: events.length }, "Sent an earlier attempt's stored events");
    } catch (error) {
      await transaction.rollBack(error);
      throw error;
    }
  }

  async #deletePublished(transactionId: string): Promise<void> {
    const transactionIds = [transactionId, ...this.#undeleted.splice(0)];
    try {
      await Promise.all(transactionIds.map((id) => this.#delete(id)));
    } catch (error) {
      for (const id of transactionIds) this.#undeleted.push(id);
      throw retryLater('events were published, but cannot be deleted from the outbox', error);
    }
  }

  /** One statement runs at a time, for all who have come since the one before began. */
  #delete(transactionId: string, signal?: AbortSignal): Promise<void> {
    if (!this.#next) {
      const transactionIds: string[] = [];
      const signals: AbortSignal[] = [];
      const done = this.#last.then(async () => {
        this.#next = undefined;
        // A connection that has gone silent is closed when a waiter gives up, or it would hold up every later deletion.
        const transaction = await Transaction.connect(
          this.#pool,
          signals.findLast(({ aborted }) => !aborted) ?? signal ?? AbortSignal.timeout(DELETION_MS),
        );
        try {
          await this.table.delete(transaction.client, transactionIds);
          transaction.release();
        } catch (error) {
          await transaction.rollBack(error);
          throw error;
        }
      });
      this.#next = { transactionIds, signals, done };
      this.#last = done.catch(() => undefined);
    }
    this.#next.transactionIds.push(transactionId);
    if (signal) this.#next.signals.push(signal);
    return this.#next.done;
  }
}

export function relayOf(context: Context<unknown>): Relay {
  const relay = relayBehind(context.produce);
  if (relay) return relay;
  throw new TypeError(
    "idempotent() needs the context's own produce to send events, not a wrapper of it. In a test, use runHandler() or runBatch()",
  );
}

function keptBy(keeper: Keeper): Set<string> {
  let kept = KEPT.get(keeper);
  if (!kept) KEPT.set(keeper, (kept = new Set()));
  return kept;
}

/** Gives the first failure. It waits for the rest, so that none is still on its way when the rows are unlocked. */
async function sendAll(
  relay: Relay,
  events: readonly OutgoingRecord[],
): Promise<{ at: number; error: unknown } | undefined> {
  const results = await Promise.allSettled(events.map((event) => relay.send(event)));
  for (const [at, result] of results.entries()) if (result.status === 'rejected') return { at, error: result.reason };
  return undefined;
}

async function resend(relay: Relay, events: readonly OutgoingRecord[]): Promise<void> {
  try {
    // While one is known to be refused, each retry would only repeat the others.
    await Promise.all(events.map((event) => relay.check(event)));
    const refused = await sendAll(relay, events);
    if (!refused) return;
    if (events.length === 1 || refused.error instanceof RetryLaterError) throw refused.error;
    // A topic with a small limit refuses events together that it takes one by one.
    for (const event of events.slice(refused.at)) await relay.send(event);
    // The refusal has spoiled this attempt. The next one finds nothing left to send.
    relay.fail(retryLater('stored events had to be sent one by one', refused.error));
  } catch (error) {
    failUnsent(relay, error);
  }
}

/** Never charged: a dead letter would leave committed events unsent, and let their keys' later ones overtake them. */
function failUnsent(relay: Relay, cause: unknown): never {
  const error = retryLater('the transaction has committed, and its events wait in the outbox', cause);
  relay.fail(error);
  throw error;
}

function untilAborted(work: Promise<void>, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void => reject(signal.reason as Error);
    if (signal.aborted) giveUp();
    signal.addEventListener('abort', giveUp);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', giveUp));
  });
}
