import { isMainThread } from 'node:worker_threads';
import type { TestBroker, TestBrokerOptions } from './types.js';

export type { TestBroker, TestBrokerOptions, TestRecord } from './types.js';

/** Starts a Kafka broker inside this process. It keeps the process alive until it is stopped. */
export async function startTestBroker(options: TestBrokerOptions = {}): Promise<TestBroker> {
  if (!isMainThread)
    throw new Error("startTestBroker() must be called on the main thread. In vitest, use the default pool, 'forks'");
  // Only now, so that the rest of this entry loads no native code.
  const { MockBroker } = await import('./mock-broker.js');
  return MockBroker.start(options);
}
