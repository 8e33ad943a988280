import { pino, type Logger } from 'pino';
import { callClean } from '../protocol/clean-context.js';
import { decodeHeaders } from '../protocol/headers.js';
import { toOutgoing } from './outgoing.js';
import { Produces } from './produces.js';
import { createRecord } from './testing-record.js';
import type { Context, Hooks, KafkaRecord, ProducedRecord } from './types.js';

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
  options: RunOptions<State>,
  call: Call<State>,
): Promise<Attempted<State>> {
  const log = options.log ?? pino({ enabled: false }, { write: () => undefined });
  if ('state' in options || !hooks.setup) return callWith(options.state as State, log, options, call);
  const state = (await callClean(() => hooks.setup?.({ log, workerIndex: 0, workerCount: 1 }))) as State;
  try {
    return await callWith(state, log, options, call);
  } finally {
    await callClean(() => hooks.teardown?.({ state, log }));
  }
}

async function callWith<State>(
  state: State,
  log: Logger,
  { attempt = 1, signal = new AbortController().signal, produce }: RunOptions<State>,
  call: Call<State>,
): Promise<Attempted<State>> {
  const produced: KafkaRecord[] = [];
  const send = async (given: ProducedRecord): Promise<void> => {
    signal.throwIfAborted();
    const { topic, key, value, headerBlock } = toOutgoing(given);
    const sent = createRecord({ topic, key, value, headers: decodeHeaders(Buffer.from(headerBlock)) });
    produced.push(sent);
    await produce?.(sent);
  };
  const produces = new Produces(send, { log });
  try {
    await callClean(() => call({ state, log, attempt, signal, produce: produces.produce }));
    await produces.finish();
  } finally {
    produces.close();
  }
  signal.throwIfAborted();
  return { produced, state };
}
