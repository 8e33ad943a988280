import { once } from 'node:events';
import { pathToFileURL } from 'node:url';
import { toFailure } from '../src/handler/failure.js';
import { createLogger } from '../src/protocol/logger.js';
import type { FromThread, Stage, ThreadTask } from '../src/protocol/messages.js';
import { prepareEnding } from './ending.js';
import { loadRoutes, prepareLoading } from './load-handler.js';
import { Server } from './server.js';
import { writeStdioDirectly } from './stdio.js';
import { watchStorages } from './storage-watch.js';
import { watchTimeZone } from './time-zone.js';
import { flushSpans } from './tracing.js';

/** A thread's one Piscina task. It lasts for as long as the thread does. */
export default async function runThread(task: ThreadTask): Promise<never> {
  const { port, handlerPath = '', preloadPath } = task;
  const post = (message: FromThread): void => port.postMessage(message);
  const relay = task.relaysLogs ? (line: string) => post({ type: 'log', line }) : undefined;
  const log = createLogger(task.logLevel, { ...task.logBindings, worker: task.workerIndex }, relay);
  const mayLoad = once(port, 'message');
  prepareEnding(task);
  watchStorages();
  // A command's stdout is its report.
  await writeStdioDirectly(task.replays ? 2 : 1);
  const checkTimeZone = watchTimeZone(post);

  let stage: Stage = 'load';
  let listSources: (() => string[]) | undefined;
  const postSources = (): void => listSources && post({ type: 'sources', paths: listSources() });
  try {
    await prepareLoading(preloadPath ? [handlerPath, preloadPath] : [handlerPath]);
    stage = 'preload';
    if (preloadPath) await import(pathToFileURL(preloadPath).href);
    stage = 'load';
    if (task.watched) listSources = (await import('./sources.js')).noteSources();
    await mayLoad;
    const server = new Server(task, await loadRoutes(handlerPath), log);
    stage = 'setup';
    if (await server.setUp()) {
      checkTimeZone();
      postSources();
      server.serve(flushSpans);
    }
  } catch (error) {
    postSources();
    post({ type: 'unusable', stage, failure: toFailure(error) });
  }
  return new Promise<never>(() => undefined);
}
