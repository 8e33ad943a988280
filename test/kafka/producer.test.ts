import { expect, onTestFinished, test } from 'vitest';
import { Producer } from '../../src/kafka/producer.js';

test('a record that would make a broker close the connection is refused before it is sent', async () => {
  // With no broker, a record that was let through would time out.
  const producer = new Producer({ 'compression.type': 'none', 'message.timeout.ms': '100' });
  onTestFinished(() => producer.close());
  const record = { topic: 't', key: null, value: Buffer.alloc(105 * 2 ** 20), headerBlock: new Uint8Array() };
  const error = await new Promise((resolve) => producer.send(record, resolve));
  expect(error).toMatchObject({ message: expect.stringContaining('does not fit KAFKA_MESSAGE_MAX_BYTES=100000000') });
});
