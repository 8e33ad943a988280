import { DUPLICATE_MARK, type Marked } from './marks.js';
import { runAttempt, type RunOptions } from './testing-attempt.js';
import type { Handler, HandlerFunction, KafkaRecord } from './types.js';

export type { RunOptions } from './testing-attempt.js';
export { runBatch, type RunBatchOptions, type RunBatchResult } from './testing-batch.js';
export { createRecord, type RecordFields } from './testing-record.js';

export interface RunResult<State> {
  /** As `keylane_records_total` would count it. */
  outcome: 'processed' | 'duplicate';
  /** In the order of the calls. */
  produced: KafkaRecord[];
  state: State;
}

/** Makes one attempt at a record. It resolves if a worker would finish the record, and else rejects with the reason. */
export async function runHandler<State = undefined>(
  handler: Handler<State> | HandlerFunction<State>,
  record: KafkaRecord,
  options: RunOptions<State> = {},
): Promise<RunResult<State>> {
  const parts: Handler<State> = typeof handler === 'function' ? { handle: handler } : handler;
  if (typeof parts?.handle !== 'function') {
    throw new TypeError(
      typeof (parts as { handleBatch?: unknown } | undefined)?.handleBatch === 'function'
        ? 'runHandler() was given a handler with handleBatch(): use runBatch(handler, records)'
        : "runHandler() needs a function, or an object with a handle() function: pass the module's default export",
    );
  }
  const marked: KafkaRecord & Marked = record;
  const { produced, state } = await runAttempt(parts, [record], options, (context) => parts.handle(record, context));
  return { outcome: marked[DUPLICATE_MARK] ? 'duplicate' : 'processed', produced, state };
}
