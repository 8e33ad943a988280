import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import type { Settings } from '../config/settings.js';
import { errorFields } from '../observe/event-log.js';
import type { Member } from './member.js';

/** With no broker there is nobody to say goodbye to, and the group notices anyway. */
const LEAVE_MS = 3000;
const CLOSE_MS = 1000;

export interface Ending {
  /** All that had finished was committed. */
  clean: boolean;
  /** Every thread has stopped, librdkafka's too. Otherwise an ordinary exit could hang on one. */
  closed: boolean;
}

/** Drains, commits, tears down and leaves, all within the shutdown timeout. Polling goes on until the member has left. */
export async function shutDown(member: Member, { variables, timeouts }: Settings, log: Logger): Promise<Ending> {
  const totalMs = variables.KEYLANE_SHUTDOWN_TIMEOUT;
  const endMs = performance.now() + totalMs;
  // Each later step is sure of this much, however long the earlier ones take.
  const shareMs = Math.min(1000, totalMs / 10);
  const within = <T>(step: Promise<T>, sharesAfter: number, mostMs = Infinity): Promise<T | 'late'> => {
    const leftMs = Math.min(mostMs, endMs - sharesAfter * shareMs - performance.now());
    return Promise.race([step, sleep(Math.max(0, leftMs), 'late' as const)]);
  };

  const drainMs = Math.min(timeouts.drainMs, totalMs - 5 * shareMs);
  const clean = await within(new Promise<boolean>((done) => member.engine.stop(drainMs, done)), 3);
  if (clean === 'late')
    log.error(
      { event: 'final-commit-failed' },
      'KEYLANE_SHUTDOWN_TIMEOUT ran out before the final commit was accepted',
    );

  const failures = await within(member.pool.teardown(), 2);
  if (failures === 'late') log.error({ event: 'hook-failed', hook: 'teardown' }, 'teardown did not return in time');
  else
    for (const failure of failures)
      log.error({ event: 'hook-failed', hook: 'teardown', ...errorFields(failure) }, 'teardown failed');
  const threadsStopped = (await within(member.pool.close(), 1.5, CLOSE_MS)) !== 'late';

  member.metrics.groupEvent('leave');
  const left = (await within(member.consumer.leave(), 1, clean === 'late' ? shareMs : LEAVE_MS)) !== 'late';
  member.loop.stop();
  if (!left) return { clean: clean === true, closed: false };
  member.publisher.close();
  const disconnected = (await within(member.consumer.close(), 0.5, CLOSE_MS)) !== 'late';
  return { clean: clean === true, closed: threadsStopped && disconnected };
}
