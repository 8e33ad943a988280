import { expect } from 'vitest';
import { resolveRouting } from '../../src/config/routing.js';
import { readSettings } from '../../src/config/settings.js';
import { addon } from '../../src/kafka/addon.js';

export const BASE = {
  KAFKA_BOOTSTRAP_SERVERS: '127.0.0.1:9092',
  KAFKA_GROUP_ID: 'g',
  KEYLANE_TOPICS: 'orders',
  KEYLANE_HANDLER: import.meta.filename,
};

/** The settings that `env` gives, on top of the required ones. */
export function read(env, routes = [{ batches: false }]) {
  const settings = readSettings({ ...BASE, ...env }, addon.checkProperty);
  const routing = resolveRouting(settings, routes);
  return { ...settings, warnings: [...settings.warnings, ...routing.warnings] };
}

export function problemsOf(env, routes) {
  try {
    read(env, routes);
    return [];
  } catch (error) {
    return error.problems ?? expect.unreachable(error.stack);
  }
}
