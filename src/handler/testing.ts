import { pino, type Logger } from 'pino';
import { decodeHeaders, encodeHeaders, toBytes, type HeadersInput } from '../protocol/headers.js';
import { Slab } from '../protocol/slab.js';
import { DUPLICATE_MARK, type Marked } from './marks.js';
import { toOutgoing } from './outgoing.js';
import { Produces } from './produces.js';
import { SlabRecord } from './record.js';
import type { Handler, HandlerFunction, KafkaRecord, ProducedRecord } from './types.js';

export interface RecordFields {
  topic?: string;
  partition?: number;
  /** By default a new one for each record, so that each has an id of its own. */
  offset?: number;
  timestamp?: number;
  key?: string | Uint8Array | null;
  value?: string | Uint8Array | null;
  headers?: HeadersInput;
  /** The consumer group, under which `keylane/postgres` claims the record. */
  group?: string;
}

export interface RunOptions<State> {
  /** Stands in for what `setup` returns. Neither `setup` nor `teardown` runs then. */
  state?: State;
  attempt?: number;
  signal?: AbortSignal;
  /** Silent by default. */
  log?: Logger;
  /** Stands in for Kafka. Throw to refuse the record. */
  produce?: (record: KafkaRecord) => unknown;
}

export interface RunResult<State> {
  /** As `keylane_records_total` would count it. */
  outcome: 'processed' | 'duplicate';
  /** In the order of the calls. */
  produced: KafkaRecord[];
  state: State;
}

let nextOffset = 0;

/** A record of the same class as those that a worker hands to a handler. */
export function createRecord(fields: RecordFields = {}): KafkaRecord {
  const { topic = 'test', partition = 0, offset = nextOffset++, timestamp = Date.now(), group = 'test' } = fields;
  for (const [name, value] of Object.entries({ partition, offset, timestamp })) {
    if (!Number.isSafeInteger(value))
      throw new TypeError(`the ${name} must be a whole number, not the ${typeof value} ${String(value)}`);
  }
  const key = toBytes(fields.key, 'the key');
  const value = toBytes(fields.value, 'the value');
  const slab = Slab.of(offset, timestamp, key, value, encodeHeaders(fields.headers));
  return new SlabRecord({ topic, partition, group }, slab, 0);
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
      "runHandler() needs a function, or an object with a handle() function: pass the module's default export",
    );
  }
  const log = options.log ?? pino({ enabled: false }, { write: () => undefined });
  if ('state' in options || !parts.setup) return attemptAt(parts, record, options.state as State, log, options);
  const state = await parts.setup({ log, workerIndex: 0, workerCount: 1 });
  try {
    return await attemptAt(parts, record, state, log, options);
  } finally {
    await parts.teardown?.({ state, log });
  }
}

async function attemptAt<State>(
  handler: Handler<State>,
  record: KafkaRecord & Marked,
  state: State,
  log: Logger,
  { attempt = 1, signal = new AbortController().signal, produce }: RunOptions<State>,
): Promise<RunResult<State>> {
  const produced: KafkaRecord[] = [];
  const send = async (given: ProducedRecord): Promise<void> => {
    signal.throwIfAborted();
    const { topic, key, value, headerBlock } = toOutgoing(given);
    const sent = createRecord({ topic, key, value, headers: decodeHeaders(Buffer.from(headerBlock)) });
    produced.push(sent);
    await produce?.(sent);
  };
  const produces = new Produces(send, { log });
  // A worker makes a new record for each attempt, where a test may pass the same one again.
  delete record[DUPLICATE_MARK];
  try {
    await handler.handle(record, { state, log, attempt, signal, produce: produces.produce });
    await produces.finish();
  } finally {
    produces.close();
  }
  signal.throwIfAborted();
  return { outcome: record[DUPLICATE_MARK] ? 'duplicate' : 'processed', produced, state };
}
