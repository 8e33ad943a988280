// What the tests of the commands share, on top of scenario.ts.
import { expect } from 'vitest';
import { command } from './command.js';

/** A worker's own variables, but for its handler. */
export const envOf = (s, more = {}) => ({
  KAFKA_BOOTSTRAP_SERVERS: s.servers,
  KAFKA_GROUP_ID: s.group,
  KEYLANE_TOPICS: s.topic,
  ...more,
});

/** Runs a line as it would be typed. */
export const keylane = (s, line, env) => command(line.split(' '), envOf(s, env)).ended;

/** Runs it with --json, expects this exit status, and returns the result. */
export async function jsonOf(s, line, env, status = 0) {
  const run = await keylane(s, `${line} --json`, env);
  expect(run.status, run.stderr).toBe(status);
  return JSON.parse(run.stdout);
}

export async function groupOfThree(s, options = {}) {
  const workers = [0, 1, 2].map(() => s.worker(options));
  await s.settled(...workers);
  return workers;
}

/** The members' log lines about a command. */
export const commandsLogged = (s, verb) =>
  s.workers.flatMap((worker) => worker.events('command')).filter((line) => line.verb === verb);
