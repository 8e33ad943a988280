import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Settings } from '../config/settings.js';
import { errorFields } from '../observe/event-log.js';
import type { Wiring } from './wiring.js';

/** Twice what librdkafka gives its request. Without an answer, the group notices at the end of the session. */
const LEAVE_MS = 10_000;
const CLOSE_MS = 1000;

export interface Ending {
  /** All that had finished was committed. */
  clean: boolean;
  /** Every thread has stopped, librdkafka's too. Otherwise an ordinary exit could hang on one. */
  closed: boolean;
}

/**
 * Drains, commits and leaves the group. Only then does it do what can crash: run `teardown`, and end the threads. All
 * is within the shutdown timeout, and polling goes on until the member has left.
 */
export async function shutDown(wiring: Wiring, settings: Settings, log: Logger): Promise<Ending> {
  const { shutdownTimeout: totalMs, timeouts, spell } = settings;
  const endMs = performance.now() + totalMs;
  // Each step stops so many shares before the end, which leaves the later ones some time however long it takes.
  const shareMs = Math.min(1000, totalMs / 10);
  const within = <T>(step: Promise<T>, sharesAfter: number, mostMs = Infinity): Promise<T | 'late'> => {
    const leftMs = Math.min(mostMs, endMs - sharesAfter * shareMs - performance.now());
    const over = new AbortController();
    const late = sleep(Math.max(0, leftMs), 'late' as const, { signal: over.signal });
    return Promise.race([step, late]).finally(() => over.abort());
  };

  wiring.unowned?.stop();
  const drainMs = Math.min(timeouts.drainMs, totalMs - 5 * shareMs);
  const clean = await within(new Promise<boolean>((done) => wiring.engine.stop(drainMs, done)), 2);
  if (clean === 'late')
    log.error(
      { event: 'final-commit-failed' },
      `${spell('shutdownTimeout')} ran out before the final commit was accepted`,
    );

  wiring.metrics.groupEvent('leave');
  const leaving = within(wiring.consumer.leave(), 0.5, clean === true ? LEAVE_MS : shareMs);
  // A coordinator that does not answer takes at most half of the time that is left from teardown.
  await within(leaving, 1.5, (endMs - performance.now()) / 2);

  const failures = await within(wiring.pool.teardown(), 0.5);
  if (failures === 'late') log.error({ event: 'hook-failed', hook: 'teardown' }, 'teardown did not return in time');
  else
    for (const failure of failures)
      log.error({ event: 'hook-failed', hook: 'teardown', ...errorFields(failure) }, 'teardown failed');

  const left = (await leaving) !== 'late';
  wiring.loop.stop();
  if (!left) {
    log.warn({ event: 'leave-failed' }, 'The coordinator has not answered, so it may wait for the session to end');
    return { clean: clean === true, closed: false };
  }
  return { clean: clean === true, closed: (await within(wiring.close(), 0.25, CLOSE_MS)) !== 'late' };
}
