import { expect, test } from 'vitest';
import { createProducer } from '../../src/producer/index.js';

const kafka = { 'bootstrap.servers': '127.0.0.1:1' };

test.each([
  [undefined, 'needs an object such as'],
  [
    { brokers: ['localhost:9092'] },
    "brokers is not an option of createProducer(): write { kafka: { 'bootstrap.servers'",
  ],
  [{ kafka, loger: console }, 'did you mean logger?'],
  [{ kafka: {} }, "kafka['bootstrap.servers']"],
  [{ kafka: { ...kafka, acks: 1 } }, "kafka['acks']=1 is refused"],
  [{ kafka, bufferBytes: 'lots' }, 'bufferBytes=lots is not a size'],
  [{ kafka: { ...kafka, 'security.protocol': 'SASL_SSL', 'sasl.mechanism': 'OAUTHBEARER' } }, 'no source of tokens'],
])('the options %j are refused', (options, text) => {
  expect(() => createProducer(options)).toThrow(text);
});

test.each([
  [{ topic: 't', messages: [{ value: '' }] }, "'messages' is not a field of send()"],
  [{ topic: 'a b', value: '' }, 'send() needs a topic name'],
  [{ topic: 't' }, 'null makes a tombstone'],
  [{ topic: 't', value: {} }, 'serialise it first'],
  [{ topic: 't', value: '', partition: -1 }, 'a whole number from 0, not -1'],
  [{ topic: 't', value: '', partition: '1' }, "a whole number from 0, not '1'"],
  [{ topic: 't', value: '', timestamp: new Date(5) }, 'as from Date.now()'],
  [{ topic: 't', value: '', timestamp: 1.8e15 }, 'in whole ms'],
])('%j is refused, and so is all of a batch that has it', async (record, text) => {
  const producer = createProducer({ kafka });
  await expect(producer.send(record)).rejects.toThrow(text);
  await expect(producer.sendBatch([{ topic: 't', value: 'good' }, record])).rejects.toThrow(text);
  expect(await producer.registry.metrics()).toContain('keylane_producer_pending_records 0');
  await producer.close();
});
