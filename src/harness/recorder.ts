import type { Handler, HookContext, KafkaRecord } from '../handler/types.js';
import type { TopicPartition } from '../protocol/messages.js';
import { HistoryFile, type RecordEvent } from './history.js';

/** The environment in which a recorded handler runs. */
export function recorderEnv(history: HistoryFile, member: string): Record<string, string> {
  return { HISTORY_FILE: history.path, HISTORY_MEMBER: member };
}

/** Wraps a handler, so that it writes every start, end and ownership change to the history. */
export function recorded<State>(handler: Handler<State>): Handler<State> {
  const { HISTORY_FILE = '', HISTORY_MEMBER: member = '', KEYLANE_ORDERING: ordering } = process.env;
  const history = new HistoryFile(HISTORY_FILE);
  let thread = 0;
  const header = ordering?.startsWith('header:') ? ordering.slice('header:'.length) : undefined;
  const laneOf = (record: KafkaRecord): string | null => {
    if (ordering === 'partition' || ordering === 'none') return ordering === 'none' ? null : '';
    return ((header === undefined ? null : record.header(header)) ?? record.key)?.toString('latin1') ?? null;
  };
  const hook =
    (type: 'assigned' | 'revoked' | 'lost', name: 'onAssigned' | 'onRevoked' | 'onLost') =>
    (partitions: TopicPartition[], context: HookContext<State>): unknown => {
      if (thread === 0) history.append({ type, member, partitions });
      return handler[name]?.(partitions, context);
    };
  return {
    ...handler,
    setup(context) {
      thread = context.workerIndex;
      return handler.setup?.(context) as State;
    },
    async handle(record, context) {
      const { topic, partition, offset } = record;
      const note = (type: RecordEvent['type']): void =>
        history.append({
          type,
          member,
          thread,
          topic,
          partition,
          offset,
          key: laneOf(record),
          attempt: context.attempt,
        });
      note('start');
      try {
        await handler.handle(record, context);
      } catch (error) {
        note('fail');
        throw error;
      }
      note('finish');
    },
    onAssigned: hook('assigned', 'onAssigned'),
    onRevoked: hook('revoked', 'onRevoked'),
    onLost: hook('lost', 'onLost'),
  };
}
