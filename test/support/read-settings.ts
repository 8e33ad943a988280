import { expect } from 'vitest';
import { readSettings } from '../../src/config/settings.js';
import { addon } from '../../src/kafka/addon.js';

export const BASE = {
  KAFKA_BOOTSTRAP_SERVERS: '127.0.0.1:9092',
  KAFKA_GROUP_ID: 'g',
  KEYLANE_TOPICS: 'orders',
  KEYLANE_HANDLER: import.meta.filename,
};

/** The settings that `env` gives, on top of the required ones. */
export const read = (env) => readSettings({ ...BASE, ...env }, addon.checkProperty);

export function problemsOf(env) {
  try {
    read(env);
    return [];
  } catch (error) {
    return error.problems ?? expect.unreachable(error.stack);
  }
}
