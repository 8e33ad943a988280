/** What a thread needs that loads a module of the user's, but runs no records. */
import { pathToFileURL } from 'node:url';
import { parentPort, workerData, type MessagePort } from 'node:worker_threads';
import type { Fate } from '../src/protocol/fate.js';
import type { ModuleTask } from '../src/protocol/messages.js';
import { prepareEnding } from './ending.js';
import { prepareLoading } from './load-handler.js';
import { writeStdioDirectly } from './stdio.js';

const STDERR = 2;

export const port = parentPort as MessagePort;

/** Resolves to the module's path, once it can be imported. */
export async function prepareSideThread(): Promise<string> {
  const { path, preloadPath, addonPath, fate } = workerData as ModuleTask & { fate: Fate };
  prepareEnding({ addonPath, fate, port });
  // A command's stdout may be JSON for another program.
  await writeStdioDirectly(STDERR);
  await prepareLoading(preloadPath ? [path, preloadPath] : [path]);
  if (preloadPath) await import(pathToFileURL(preloadPath).href);
  return path;
}
