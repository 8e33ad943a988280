import { levels } from 'pino';
import type { WriteLine } from '../protocol/logger.js';
import type { ConsumerLogger } from './types.js';

type Level = Exclude<keyof ConsumerLogger, 'level'> | 'trace';

/** The caller's logger adds its own. */
const ITS_OWN = ['time', 'pid', 'hostname'];

/** Passes lines on to the caller's logger. As lines, those of worker threads can take the same way. */
export function relayTo(logger: ConsumerLogger): WriteLine {
  return (line) => {
    const { level, msg = '', ...fields } = JSON.parse(line) as { level: number; msg?: string; [name: string]: unknown };
    for (const name of ITS_OWN) delete fields[name];
    const name = (levels.labels[level] ?? 'info') as Level;
    const method = name === 'trace' ? logger.debug : (logger[name] ?? logger.error);
    // A logger that has been closed must not cost a commit or the process, and there is nowhere to say so.
    new Promise((resolve) => resolve(method.call(logger, fields, msg))).catch(() => undefined);
  };
}
