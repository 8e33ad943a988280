import { toFailure } from '../src/handler/failure.js';
import { WANTS_RETENTION_MARK } from '../src/handler/marks.js';
import type { Handler, HookContext } from '../src/handler/types.js';
import { createLogger } from '../src/protocol/logger.js';
import type { FromThread, ThreadTask, ToThread } from '../src/protocol/messages.js';
import { answer, callsOf } from './calls.js';
import { prepareEnding } from './ending.js';
import { Executor } from './executor.js';
import { loadHandler } from './load-handler.js';
import { Outbox } from './outbox.js';
import { reportStats } from './stats.js';
import { writeStdioDirectly } from './stdio.js';
import { watchTimeZone } from './time-zone.js';

/** A thread's one Piscina task. It lasts for as long as the thread does. */
export default async function runThread(task: ThreadTask): Promise<never> {
  const { port, workerIndex, workerCount } = task;
  const post = (message: FromThread): void => port.postMessage(message);
  const log = createLogger(task.logLevel, { ...task.logBindings, worker: workerIndex });
  prepareEnding(task);
  await writeStdioDirectly();
  const checkTimeZone = watchTimeZone(post);

  let handler: Handler<unknown> | undefined;
  try {
    handler = await loadHandler(task.handlerPath);
    post({ type: 'loaded' });
    const state = await handler.setup?.({ log, workerIndex, workerCount });
    checkTimeZone();
    serve(task, handler, { state, log }, post);
  } catch (error) {
    post({ type: 'unusable', stage: handler ? 'setup' : 'load', failure: toFailure(error) });
  }
  return new Promise<never>(() => undefined);
}

function serve(
  task: ThreadTask,
  handler: Handler<unknown>,
  context: HookContext<unknown>,
  post: (message: FromThread) => void,
): void {
  const outbox = new Outbox(post);
  const executor = new Executor(task, handler, { ...context, outbox }, post);
  task.port.on('message', (message: ToThread) => {
    if (message instanceof ArrayBuffer) return executor.receive(message);
    switch (message.type) {
      case 'partition':
        executor.sources.set(message.epoch, { topic: message.topic, partition: message.partition, group: task.group });
        if (Reflect.get(globalThis, WANTS_RETENTION_MARK)) post({ type: 'ask-retention', topic: message.topic });
        break;
      case 'retention':
        for (const source of executor.sources.values()) {
          if (source.topic === message.topic) source.retentionMs = message.retentionMs;
        }
        break;
      case 'forget':
        executor.sources.delete(message.epoch);
        break;
      case 'abort':
        executor.abort(message.ticket, message.reason);
        break;
      case 'produced':
        outbox.acknowledge(message.results);
        break;
      case 'call':
        answer(handler, message.call, context).then(
          (offset) => post({ type: 'answer', id: message.id, offset }),
          (error: unknown) => post({ type: 'answer', id: message.id, failure: toFailure(error) }),
        );
    }
  });
  reportStats(handler, context.log, post);
  post({ type: 'ready', calls: callsOf(handler) });
}
