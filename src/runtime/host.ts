import type { Logger } from 'pino';
import type { Routing } from '../config/routing.js';
import type { Settings } from '../config/settings.js';
import type { KafkaRecord } from '../handler/types.js';
import type { RecordFilter } from '../kafka/second-reader.js';
import { Metrics, type Identity } from '../observe/metrics.js';
import type { Launch } from '../pool/launch.js';
import type { WriteLine } from '../protocol/logger.js';
import type { Failure } from '../protocol/messages.js';
import { version } from './version.js';

/** Makes a member read dead letters, and give its handler the records that they were. */
export interface Replay {
  /** The group that gave up on them. */
  group: string;
  /** From the handler's routes to the one that reads the dead-letter topic. */
  reroute: (routing: Routing) => Routing;
  filter: RecordFilter;
  /** Its new dead letter has been written. */
  failedAgain(record: KafkaRecord, failure: Failure): void;
}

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
  replay?: Replay;
  /** With it, the member can reload. It hears of the files that a thread has loaded, or has tried to. */
  sources?: (paths: string[]) => void;
}

export function identityOf({ release = '', kafka, protocol }: Settings): Identity {
  return { version, release, group: kafka['group.id'], instance_id: kafka['group.instance.id'] ?? '', protocol };
}

export function logBindingsOf({ kafka, release }: Settings): Record<string, string | undefined> {
  return { group: kafka['group.id'], instanceId: kafka['group.instance.id'], release };
}

export function metricsOf(settings: Settings, log: Logger, ownsProcess: boolean): Metrics {
  return new Metrics(identityOf(settings), settings.timeouts.maxPollMs, ownsProcess, (message) =>
    log.warn({ event: 'handler-metrics' }, message),
  );
}
