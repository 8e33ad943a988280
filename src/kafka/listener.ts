import type { Spell } from '../protocol/spelling.js';
import type { Diagnosis } from './errors.js';

/** Hears what a librdkafka client has to say. */
export interface ClientListener {
  /** By default advice names variables, as a command's user writes them. */
  readonly spell?: Spell;
  problem(diagnosis: Diagnosis): void;
  /** `level` is syslog's. */
  log(level: number, facility: string, message: string): void;
}
