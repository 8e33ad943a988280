// What a scenario's handler and hooks get as their last argument. They run in the worker, so they close over nothing.
import { appendFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { recorded } from '../../dist/src/harness/recorder.js';
import { defineLimit, PermanentError, RetryLaterError } from '../../dist/src/handler/index.js';

export function toolsOf(dir, args) {
  const isOpen = (name) => existsSync(join(dir, `gate-${name}`));
  const waits = new Map();
  const watch = async (name) => {
    while (!isOpen(name)) await sleep(10);
    waits.delete(name);
  };
  return {
    args,
    sleep,
    isOpen,
    defineLimit,
    PermanentError,
    RetryLaterError,
    member: process.env.HISTORY_MEMBER,
    /** Resolves once the test has opened the gate. */
    gate: (name) => (isOpen(name) ? undefined : (waits.get(name) ?? waits.set(name, watch(name)).get(name))),
    /** Tells the test something: see `notes()`. */
    note: (value) => appendFileSync(join(dir, 'notes'), `${JSON.stringify(value)}\n`),
  };
}

export function build(dir, args, parts) {
  const tools = toolsOf(dir, args);
  const handler = { handle() {} };
  for (const [name, part] of Object.entries(parts)) handler[name] = (...given) => part(...given, tools);
  return recorded(handler);
}
