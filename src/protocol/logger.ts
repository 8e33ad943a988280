import { pino, type Logger } from 'pino';
import { writeOutput } from './output.js';

export type WriteLine = (line: string) => void;

/** JSON lines, the same in every thread. On stdout each is written at once, so that no line dies with its thread. */
export function createLogger(
  level: string,
  bindings: Record<string, string | number | undefined>,
  write: WriteLine = (line) => writeOutput(1, line),
): Logger {
  return pino({ level }, { write }).child(bindings);
}
