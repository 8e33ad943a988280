import { destination, pino, type Logger } from 'pino';

/**
 * JSON lines on stdout, the same in every thread. Each writes to the descriptor itself and at once, so that no line
 * waits for another thread or dies with its own.
 */
export function createLogger(level: string, bindings: Record<string, string | number | undefined>): Logger {
  return pino({ level }, destination({ dest: 1, sync: true })).child(bindings);
}
