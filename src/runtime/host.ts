import type { Logger } from 'pino';
import type { Settings } from '../config/settings.js';
import { Metrics, type Identity } from '../observe/metrics.js';
import type { Launch } from '../pool/launch.js';
import type { WriteLine } from '../protocol/logger.js';
import { version } from './version.js';

/** What a member is given by whoever runs it: `keylane run`, or a service that it lives in. */
export interface Host {
  log: Logger;
  metrics: Metrics;
  /** Takes the threads' log lines, which otherwise go to stdout. */
  relay?: WriteLine;
  /** Runs the handler on this thread. Without it, worker threads load the handler's module. */
  launch?: Launch;
  /** An `auth()` to call on this thread. Without it, one is looked for in a module. */
  auth?: () => unknown;
  /** With it, the member can reload. It hears of the files that a thread has loaded, or has tried to. */
  sources?: (paths: string[]) => void;
}

export function identityOf({ variables, kafka, protocol }: Settings): Identity {
  const release = variables.KEYLANE_RELEASE ?? '';
  return { version, release, group: kafka['group.id'], instance_id: kafka['group.instance.id'] ?? '', protocol };
}

export function logBindingsOf({ kafka, variables }: Settings): Record<string, string | undefined> {
  return { group: kafka['group.id'], instanceId: kafka['group.instance.id'], release: variables.KEYLANE_RELEASE };
}

export function metricsOf(settings: Settings, log: Logger, ownsProcess: boolean): Metrics {
  return new Metrics(identityOf(settings), settings.timeouts.maxPollMs, ownsProcess, (message) =>
    log.warn({ event: 'handler-metrics' }, message),
  );
}
