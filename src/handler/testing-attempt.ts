import { pino, type Logger } from 'pino';
import { callClean } from '../protocol/clean-context.js';
import { decodeHeaders } from '../protocol/headers.js';
import type { OutgoingRecord } from '../protocol/messages.js';
import { DUPLICATE_MARK, RELAY_MARK, WRAPPERS_MARK, type Marked } from './marks.js';
import { toOutgoing } from './outgoing.js';
import { Produces } from './produces.js';
import { ProduceGuard, type Relay } from './relay.js';
import { createRecord } from './testing-record.js';
import type { Context, Hooks, KafkaRecord } from './types.js';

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

export interface Attempted<State> {
  /** In the order of the calls. */
  produced: KafkaRecord[];
  state: State;
}

type Call<State> = (context: Context<State>) => unknown;

/** Makes one call, between `setup` and `teardown`. It rejects if the call throws, a produce fails or the signal fires. */
export async function runAttempt<State>(
  hooks: Hooks<State>,
  records: readonly KafkaRecord[],
  options: RunOptions<State>,
  call: Call<State>,
): Promise<Attempted<State>> {
  const log = options.log ?? pino({ enabled: false }, { write: () => undefined });
  if ('state' in options || !hooks.setup) return callWith(options.state as State, log, records, options, call);
  const state = (await callClean(() => hooks.setup?.({ log, workerIndex: 0, workerCount: 1 }))) as State;
  try {
    return await callWith(state, log, records, options, call);
  } finally {
    await callClean(() => hooks.teardown?.({ state, log }));
  }
}

async function callWith<State>(
  state: State,
  log: Logger,
  records: readonly KafkaRecord[],
  { attempt = 1, signal = new AbortController().signal, produce }: RunOptions<State>,
  call: Call<State>,
): Promise<Attempted<State>> {
  // A worker makes new records for each attempt, where a test may pass the same ones again.
  for (const record of records as readonly Marked[]) {
    delete record[DUPLICATE_MARK];
    delete record[WRAPPERS_MARK];
  }
  const produced: KafkaRecord[] = [];
  const send = async ({ headerBlock, ...fields }: OutgoingRecord): Promise<void> => {
    signal.throwIfAborted();
    const sent = createRecord({ ...fields, headers: decodeHeaders(Buffer.from(headerBlock)) });
    produced.push(sent);
    await produce?.(sent);
  };
  const relay: Relay = {
    prepare: (given) => toOutgoing(given, records),
    check: () => Promise.resolve(),
    send: (record) => produces.watch(() => send(record)),
    fail: (error) => produces.fail(error),
    guard: new ProduceGuard(),
  };
  const produces: Produces = new Produces(
    (given) => {
      relay.guard.check({ log });
      return send(relay.prepare(given));
    },
    { log },
  );
  produces.produce[RELAY_MARK] = { [RELAY_MARK]: () => relay };
  try {
    await callClean(() => call({ state, log, attempt, signal, produce: produces.produce }));
    await produces.finish();
  } finally {
    produces.close();
  }
  signal.throwIfAborted();
  return { produced, state };
}
