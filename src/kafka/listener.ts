import type { Diagnosis } from './errors.js';

/** Hears what a librdkafka client has to say. */
export interface ClientListener {
  problem(diagnosis: Diagnosis): void;
  /** `level` is syslog's. */
  log(level: number, facility: string, message: string): void;
}
