import { DUPLICATE_MARK, type Marked } from './marks.js';
import type { Route } from './routes.js';
import { runAttempt, type RunOptions } from './testing-attempt.js';
import type { Handler, HandlerFunction, KafkaRecord } from './types.js';

export { startTestBroker, type TestBroker, type TestBrokerOptions, type TestRecord } from '../testing/start.js';
export type { RunOptions } from './testing-attempt.js';
export { runBatch, type RunBatchOptions, type RunBatchResult } from './testing-batch.js';
export { createRecord, type RecordFields } from './testing-record.js';

export interface RunResult<State> {
  /** As `keylane_records_total` would count it. */
  outcome: 'processed' | 'duplicate' | 'filtered';
  /** In the order of the calls. */
  produced: KafkaRecord[];
  state: State;
}

/** Makes one attempt at a record. It resolves if a worker would finish the record, and else rejects with the reason. */
export function runHandler<State = undefined>(
  handler: Handler<State> | HandlerFunction<State>,
  record: KafkaRecord,
  options?: RunOptions<State>,
): Promise<RunResult<State>>;
/** The same with the route that takes the record's topic. For a record that its filter drops, not even `setup` runs. */
export function runHandler(
  routes: readonly Route[],
  record: KafkaRecord,
  options?: RunOptions<unknown>,
): Promise<RunResult<unknown>>;
export async function runHandler(
  given: Handler<unknown> | HandlerFunction<unknown> | readonly Route[],
  record: KafkaRecord,
  options: RunOptions<unknown> = {},
): Promise<RunResult<unknown>> {
  // It brings the reader of settings, which a test without routes need not load.
  const route = Array.isArray(given) ? (await import('../testing/routes.js')).chooseRoute(given, [record]) : undefined;
  const handler = route?.handler ?? given;
  const parts = (typeof handler === 'function' ? { handle: handler } : handler) as Handler<unknown>;
  if (typeof parts?.handle !== 'function') {
    throw new TypeError(
      typeof (parts as { handleBatch?: unknown } | undefined)?.handleBatch === 'function'
        ? 'runHandler() was given a handler with handleBatch(): use runBatch(handler, records)'
        : "runHandler() needs a function, or an object with a handle() function: pass the module's default export",
    );
  }
  if (route && !route.passes(record)) return { outcome: 'filtered', produced: [], state: options.state };
  const marked: KafkaRecord & Marked = record;
  const { produced, state } = await runAttempt(parts, [record], options, (context) => parts.handle(record, context));
  return { outcome: marked[DUPLICATE_MARK] ? 'duplicate' : 'processed', produced, state };
}
