import { once } from 'node:events';
import type { Logger } from 'pino';
import { toFailure } from '../src/handler/failure.js';
import { WANTS_RETENTION_MARK } from '../src/handler/marks.js';
import type { Source } from '../src/handler/record.js';
import { createLogger } from '../src/protocol/logger.js';
import type { FromThread, RouteInThread, ThreadTask, ToThread } from '../src/protocol/messages.js';
import { Slab } from '../src/protocol/slab.js';
import { BatchExecutor } from './batch-executor.js';
import { answer, callsOf, type SetUp } from './calls.js';
import { prepareEnding } from './ending.js';
import { RecordExecutor } from './record-executor.js';
import { isBatchHandler, loadRoutes, type AnyHandler } from './load-handler.js';
import { Outbox } from './outbox.js';
import { reportStats } from './stats.js';
import { writeStdioDirectly } from './stdio.js';
import { watchTimeZone } from './time-zone.js';

type Post = (message: FromThread) => void;

/** A thread's one Piscina task. It lasts for as long as the thread does. */
export default async function runThread(task: ThreadTask): Promise<never> {
  const { port, workerIndex, workerCount } = task;
  const post: Post = (message) => port.postMessage(message);
  const log = createLogger(task.logLevel, { ...task.logBindings, worker: workerIndex });
  prepareEnding(task);
  await writeStdioDirectly();
  const checkTimeZone = watchTimeZone(post);

  let stage: 'load' | 'setup' = 'load';
  try {
    const exported = await loadRoutes(task.handlerPath);
    post({ type: 'loaded', routes: exported.map(({ description }) => description) });
    const [reply] = (await once(port, 'message')) as [ToThread];
    // The main thread ends a thread whose routes it refuses.
    if (reply instanceof ArrayBuffer || reply.type !== 'routes') return new Promise<never>(() => undefined);
    stage = 'setup';
    const setUps = new Map<AnyHandler, SetUp<AnyHandler>>();
    const byRoute: SetUp<AnyHandler>[] = [];
    for (const route of reply.routes) {
      const { handler } = exported[route.exported];
      const setUp = setUps.get(handler) ?? {
        handler,
        context: { state: await handler.setup?.({ log, workerIndex, workerCount }), log },
      };
      setUps.set(handler, setUp);
      byRoute.push(setUp);
    }
    checkTimeZone();
    serve(task, reply.routes, byRoute, log, post);
  } catch (error) {
    post({ type: 'unusable', stage, failure: toFailure(error) });
  }
  return new Promise<never>(() => undefined);
}

function serve(task: ThreadTask, routes: RouteInThread[], setUps: SetUp<AnyHandler>[], log: Logger, post: Post): void {
  const outbox = new Outbox(post);
  /** By epoch. */
  const sources = new Map<number, Source>();
  const executors = routes.map(({ name, board, slots }, route) => {
    const { handler, context } = setUps[route];
    const thread = { state: context.state, log: name === undefined ? log : log.child({ route: name }), outbox };
    const parts = { route, board, slots, sources, thread, post };
    return isBatchHandler(handler) ? new BatchExecutor(parts, handler) : new RecordExecutor(parts, handler);
  });
  task.port.on('message', (message: ToThread) => {
    if (message instanceof ArrayBuffer) {
      const slab = new Slab(message);
      return executors[slab.route].receive(slab);
    }
    switch (message.type) {
      case 'partition':
        sources.set(message.epoch, { topic: message.topic, partition: message.partition, group: task.group });
        if (Reflect.get(globalThis, WANTS_RETENTION_MARK)) post({ type: 'ask-retention', topic: message.topic });
        break;
      case 'retention':
        for (const source of sources.values()) {
          if (source.topic === message.topic) source.retentionMs = message.retentionMs;
        }
        break;
      case 'forget':
        sources.delete(message.epoch);
        break;
      case 'abort':
        executors[message.route].abort(message.ticket, message.reason);
        break;
      case 'produced':
        outbox.acknowledge(message.results);
        break;
      case 'call':
        answer(setUps, message.call).then(
          (offset) => post({ type: 'answer', id: message.id, offset }),
          (error: unknown) => post({ type: 'answer', id: message.id, failure: toFailure(error) }),
        );
    }
  });
  reportStats([...new Set(setUps.flatMap(({ handler }) => handler.registry ?? []))], log, post);
  post({ type: 'ready', calls: callsOf(setUps) });
}
