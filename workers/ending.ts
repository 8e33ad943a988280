import { createRequire } from 'node:module';
import { isEnding, markEnding, markGuarded, type Fate } from '../src/protocol/fate.js';
import { isSlab, type ThreadTask, type ToThread } from '../src/protocol/messages.js';

/** Lets the thread end, however it does, without taking the process along: see native/thread-guard.h. */
export function prepareEnding({ addonPath, fate, port }: Pick<ThreadTask, 'addonPath' | 'fate' | 'port'>): void {
  (createRequire(import.meta.url)(addonPath) as { guardThread(fate: Fate): void }).guardThread(fate);
  markGuarded(fate);
  if (isEnding(fate)) process.exit();
  process.on('exit', () => markEnding(fate));
  port.on('message', (message: ToThread) => {
    if (!isSlab(message) && message.type === 'exit') process.exit();
  });
}
