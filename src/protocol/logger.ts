import { pino, type Logger } from 'pino';
import { writeOutput } from './output.js';

/** JSON lines on stdout, the same in every thread. Each writes at once, so that no line dies with its thread. */
export function createLogger(level: string, bindings: Record<string, string | number | undefined>): Logger {
  return pino({ level }, { write: (line) => writeOutput(1, line) }).child(bindings);
}
