import type { Failure } from '../protocol/messages.js';
import { backoffMs } from './backoff.js';
import { OUTAGE_LANES, type Outage } from './outage.js';
import type { Partition } from './partition.js';
import type { CoreSettings, Ports } from './ports.js';
import type { RecordBuffer } from './record-buffer.js';
import type { Timers } from './timers.js';

const OUTAGE_SHOWS_MS = 1000;

/** A record that has failed and has not finished since. */
interface Trouble {
  readonly id: number;
  readonly owner: Partition;
  failure: Failure;
  /** Charged or not. */
  failures: number;
  /** How many records had finished when it first failed. */
  readonly successesBefore: number;
  /** What it waits to do, while it waits. */
  next?: () => void;
}

export interface RetryActions {
  runAgain(id: number): void;
  deadLettered(id: number): void;
  outageBegan(): void;
}

/** Decides what becomes of a record that failed: another attempt, or the dead-letter topic. Its lane is closed meanwhile. */
export class Retries {
  readonly #troubles = new Map<number, Trouble>();
  readonly #settings: CoreSettings;
  readonly #ports: Ports;
  readonly #timers: Timers;
  readonly #buffer: RecordBuffer;
  readonly #outage: Outage;
  readonly #actions: RetryActions;

  constructor(
    settings: CoreSettings,
    ports: Ports,
    timers: Timers,
    buffer: RecordBuffer,
    outage: Outage,
    actions: RetryActions,
  ) {
    this.#settings = settings;
    this.#ports = ports;
    this.#timers = timers;
    this.#buffer = buffer;
    this.#outage = outage;
    this.#actions = actions;
  }

  get troubled(): boolean {
    return this.#troubles.size > 0;
  }

  troubleOf(id: number): Readonly<Pick<Trouble, 'failure' | 'failures'>> | undefined {
    return this.#troubles.get(id);
  }

  failed(id: number, failure: Failure): void {
    const { attempts, offset } = this.#buffer.table;
    const owner = this.#buffer.owners[id];
    const trouble = this.#troubles.get(id) ?? {
      id,
      owner,
      failure,
      failures: 0,
      successesBefore: this.#outage.successes,
    };
    this.#troubles.set(id, trouble);
    trouble.failure = failure;
    trouble.failures++;
    const attempt = attempts[id] + 1;

    const permanent = failure.kind === 'permanent';
    if (this.#mayBeInnocent(trouble) && this.#outage.suspect(id, this.#ports.nowMs())) this.#beginOutage();
    if (permanent || (failure.kind === 'error' && !this.#outage.active)) attempts[id]++;

    const { maxAttempts } = this.#settings;
    let retryInMs: number | undefined;
    if (maxAttempts !== undefined && permanent) {
      this.#writeDeadLetter(trouble, 0);
    } else if (maxAttempts !== undefined && attempts[id] >= maxAttempts) {
      this.#wait(trouble, this.#backoffMs(1), () => this.#giveUp(trouble, maxAttempts, true));
    } else {
      retryInMs = failure.delayMs ?? this.#backoffMs(trouble.failures);
      this.#wait(trouble, retryInMs, () => this.#retry(trouble));
    }
    const { topic, partition } = owner;
    this.#ports.emit({ type: 'record-failed', topic, partition, offset: offset[id], attempt, failure, retryInMs });
  }

  forget(id: number): void {
    if (this.#troubles.size > 0 && this.#troubles.delete(id)) this.#outage.forget(id);
  }

  /** The dependency is back, so nothing need sit out its backoff, unless it asked for that delay. */
  hurry(): void {
    for (const trouble of this.#troubles.values()) {
      if (trouble.failure.delayMs === undefined && this.#mayBeInnocent(trouble)) this.#proceed(trouble);
    }
  }

  /** A record that goes on failing while others finish is bad in itself. */
  #mayBeInnocent({ failure, successesBefore }: Trouble): boolean {
    return failure.kind !== 'permanent' && this.#outage.successes - successesBefore < OUTAGE_LANES;
  }

  #beginOutage(): void {
    for (const trouble of this.#troubles.values()) {
      if (this.#mayBeInnocent(trouble)) this.#buffer.table.attempts[trouble.id] = 0;
    }
    this.#actions.outageBegan();
  }

  /** An outage that is only beginning gives the attempts back, so it gets a moment to show itself. */
  #giveUp(trouble: Trouble, maxAttempts: number, patient: boolean): void {
    if (this.#buffer.table.attempts[trouble.id] < maxAttempts) {
      this.#retry(trouble);
    } else if (patient && this.#settings.outageDetection && this.#mayBeInnocent(trouble)) {
      this.#wait(trouble, OUTAGE_SHOWS_MS, () => this.#giveUp(trouble, maxAttempts, false));
    } else {
      this.#writeDeadLetter(trouble, 0);
    }
  }

  #retry({ id, owner }: Trouble): void {
    owner.stats.retries++;
    this.#actions.runAgain(id);
  }

  #writeDeadLetter(trouble: Trouble, refusals: number): void {
    const { id, owner, failure } = trouble;
    const { table } = this.#buffer;
    const at = { topic: owner.topic, partition: owner.partition, offset: table.offset[id] };
    const attempts = Math.max(1, table.attempts[id]);
    owner.busy++;
    this.#ports.deadLetter({ ...at, id, attempts, failure }, (error) => {
      owner.busy--;
      if (owner.sealed) return;
      if (error) {
        this.#ports.emit({ type: 'dead-letter-failed', ...at, error });
        this.#wait(trouble, this.#backoffMs(refusals + 1), () => this.#writeDeadLetter(trouble, refusals + 1));
      } else {
        this.#ports.emit({ type: 'dead-lettered', ...at, attempts, failure });
        this.#actions.deadLettered(id);
      }
    });
  }

  #wait(trouble: Trouble, delayMs: number, next: () => void): void {
    trouble.next = next;
    this.#timers.after(delayMs, () => {
      if (trouble.next === next) this.#proceed(trouble);
    });
  }

  #proceed(trouble: Trouble): void {
    const { next } = trouble;
    trouble.next = undefined;
    if (trouble.owner.state === 'active') next?.();
  }

  #backoffMs(failures: number): number {
    return backoffMs(failures, this.#settings.retryBackoffMs, this.#settings.retryBackoffMaxMs, this.#ports.random());
  }
}
