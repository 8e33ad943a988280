import { inspect } from 'node:util';
import { BatchFailures } from './batch-failures.js';
import { DUPLICATE_MARK, LANE_MARK, PLACE_MARK, type Marked } from './marks.js';
import type { Route } from './routes.js';
import { runAttempt, type RunOptions } from './testing-attempt.js';
import type { BatchFunction, BatchHandler, KafkaRecord } from './types.js';

export interface RunBatchOptions<State> extends RunOptions<State> {
  /** What a lane is, as in `KEYLANE_ORDERING`. By default the route's, or `key`. */
  ordering?: Route['ordering'];
}

/** Each record is in one of the first five lists, which keep the batch's order. */
export interface RunBatchResult<State> {
  processed: KafkaRecord[];
  /** Finished too: `keylane/postgres` had claimed them before. */
  duplicates: KafkaRecord[];
  /** Finished too: their route's filter drops them. */
  filtered: KafkaRecord[];
  /** Of those given to `fail`, the first in each lane. */
  failed: { record: KafkaRecord; error: unknown }[];
  /** Behind a failed record of their lane. They would run again after it. */
  waiting: KafkaRecord[];
  /** In the order of the calls. */
  produced: KafkaRecord[];
  state: State;
}

const HEADER = 'header:';

/** Makes one call with these records. It rejects if that throws, and else says what a worker would do with each. */
export function runBatch<State = undefined>(
  handler: BatchHandler<State> | BatchFunction<State>,
  records: readonly KafkaRecord[],
  options?: RunBatchOptions<State>,
): Promise<RunBatchResult<State>>;
/** The same with the route that takes the records' topics. If its filter drops them all, not even `setup` runs. */
export function runBatch(
  routes: readonly Route[],
  records: readonly KafkaRecord[],
  options?: RunBatchOptions<unknown>,
): Promise<RunBatchResult<unknown>>;
export async function runBatch(
  given: BatchHandler<unknown> | BatchFunction<unknown> | readonly Route[],
  records: readonly KafkaRecord[],
  options: RunBatchOptions<unknown> = {},
): Promise<RunBatchResult<unknown>> {
  checkRecords(records);
  const route = Array.isArray(given) ? (await import('../testing/routes.js')).chooseRoute(given, records) : undefined;
  const handler = route?.handler ?? given;
  const parts = (typeof handler === 'function' ? { handleBatch: handler } : handler) as BatchHandler<unknown>;
  checkHandler(parts);
  const batch: (KafkaRecord & Marked)[] = records.filter((record) => route?.passes(record) ?? true);
  const filtered = records.filter((record) => route?.passes(record) === false);
  const lanes = lanesOf(batch, options.ordering ?? route?.ordering ?? 'key');
  const lists = { processed: [], duplicates: [], filtered, failed: [], waiting: [] };
  if (batch.length === 0) return { ...lists, produced: [], state: options.state };
  const failures = new BatchFailures(batch);
  const { produced, state } = await runAttempt(parts, batch, options, (context) => {
    const ofBatch = {
      fail: (record: KafkaRecord, error: unknown) => failures.add(record, error),
      [LANE_MARK]: (record: KafkaRecord) => lanes[failures.placeOf(record)],
      [PLACE_MARK]: (record: KafkaRecord) => failures.placeOf(record),
    };
    return parts.handleBatch([...batch], { ...context, ...ofBatch });
  });

  const result: RunBatchResult<unknown> = { ...lists, produced, state };
  const stopped = new Set<string>();
  for (const [place, record] of batch.entries()) {
    if (stopped.has(lanes[place])) {
      result.waiting.push(record);
    } else if (failures.errors.has(place)) {
      stopped.add(lanes[place]);
      result.failed.push({ record, error: failures.errors.get(place) });
    } else {
      result[record[DUPLICATE_MARK] ? 'duplicates' : 'processed'].push(record);
    }
  }
  return result;
}

function checkHandler(handler: { handleBatch?: unknown; handle?: unknown } | undefined): void {
  if (typeof handler?.handleBatch === 'function') return;
  throw new TypeError(
    typeof handler?.handle === 'function'
      ? 'runBatch() was given a handler with handle(): use runHandler(handler, record)'
      : "runBatch() needs a function, or an object with a handleBatch() function: pass the module's default export",
  );
}

function checkRecords(records: readonly KafkaRecord[]): void {
  const given: unknown = records;
  if (!Array.isArray(given) || given.length === 0) {
    throw new TypeError('runBatch() needs an array of one record or more: make them with createRecord()');
  }
  if (new Set(records).size < records.length) {
    throw new TypeError('runBatch() was given the same record twice: for a repeat, make another with its event-id');
  }
}

/** Each record's lane. It refuses a batch that no worker would make. */
function lanesOf(records: readonly KafkaRecord[], ordering: string): string[] {
  if (typeof ordering !== 'string' || !/^(key|partition|none|header:.+)$/.test(ordering)) {
    throw new TypeError(`ordering: ${inspect(ordering)} is not an ordering: write key, partition, none or header:NAME`);
  }
  const lastOffsets = new Map<string, number>();
  return records.map((record, place) => {
    const lane = laneOf(record, ordering) ?? `alone ${place}`;
    const last = lastOffsets.get(lane) ?? -Infinity;
    if (record.offset <= last) {
      throw new TypeError(
        `runBatch() was given offset ${record.offset} after ${last} in one lane: list a lane's records in offset order`,
      );
    }
    lastOffsets.set(lane, record.offset);
    return lane;
  });
}

/** Undefined for a record that is alone. */
function laneOf(record: KafkaRecord, ordering: string): string | undefined {
  if (ordering === 'none') return undefined;
  const partition = `${record.topic}:${record.partition}`;
  if (ordering === 'partition') return partition;
  const header = ordering.startsWith(HEADER) ? record.header(ordering.slice(HEADER.length)) : undefined;
  const name = header ?? record.key;
  return name ? `${partition}:${name.toString('hex')}` : undefined;
}
