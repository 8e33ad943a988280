import { pino, type Logger } from 'pino';
import { prepareOutput } from './output-main.js';
import { writeOutput } from './output.js';

export type WriteLine = (line: string) => void;

/** JSON lines, the same in every thread. By default they go to stdout. */
export function createLogger(
  level: string,
  bindings: Record<string, string | number | undefined>,
  write: WriteLine = (line) => writeOutput(1, line),
): Logger {
  prepareOutput();
  return pino({ level }, { write }).child(bindings);
}
