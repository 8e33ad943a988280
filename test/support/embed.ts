// What the tests of a consumer inside the test's own process share.
import { onTestFinished } from 'vitest';
import { createConsumer } from '../../src/consumer/index.js';

/** A silent consumer of the scenario's topic. Its commit interval is so long that only `idle` or a stop commits. */
export function consumerOf({ servers, group, topic }, options) {
  const consumer = createConsumer({
    topics: [topic],
    logLevel: 'silent',
    commitInterval: '1h',
    retryBackoff: '1ms',
    drainTimeout: '1s',
    handler() {},
    ...options,
    kafka: { 'bootstrap.servers': servers, 'group.id': group, ...options?.kafka },
  });
  onTestFinished(() => consumer.stop());
  return consumer;
}

/** Shows whether a promise has settled yet. */
export function watched(promise) {
  const watch = { settled: false, promise };
  const note = () => (watch.settled = true);
  promise.then(note, note);
  return watch;
}

export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}
