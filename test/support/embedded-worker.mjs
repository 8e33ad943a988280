// Stands in for `keylane run`, but has createConsumer run the handler on this thread.
import { pathToFileURL } from 'node:url';
import { createConsumer } from '../../dist/src/consumer/index.js';
import { propertyOf } from '../../dist/src/config/environment.js';
import { createLogger } from '../../dist/src/protocol/logger.js';

const options = { kafka: {} };
for (const [name, value] of Object.entries(process.env)) {
  const option = name.slice('KEYLANE_'.length).toLowerCase();
  if (name.startsWith('KAFKA_')) options.kafka[propertyOf(name)] = value;
  if (name.startsWith('KEYLANE_')) options[option.replace(/_(.)/g, (_, letter) => letter.toUpperCase())] = value;
}
const exported = (await import(pathToFileURL(options.handler))).default;
const handler = exported.default ?? exported;
const log = createLogger('trace', {});
let clean = false;
const relay = (level) => (fields, message) => {
  if (fields.event === 'stopped') clean = fields.clean;
  log[level](fields, message);
};
const logger = Object.fromEntries(['debug', 'info', 'warn', 'error', 'fatal'].map((level) => [level, relay(level)]));

try {
  const consumer = createConsumer({ ...options, workers: undefined, handler, logger });
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, consumer.stop.bind(consumer));
  consumer.start().catch(() => undefined);
  await consumer.closed;
  // A handler that waits for a gate has a timer.
  process.exit(clean ? 0 : 1);
} catch (error) {
  console.error(error);
  process.exit(error.name === 'SettingsError' || error.cause ? 2 : 1);
}
