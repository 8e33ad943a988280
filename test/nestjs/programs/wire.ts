// Emits samples and shows what it reads, on either transport.
import { given, group, kafka, note, quick, servers, topic } from './tools.js';
import { inspect } from 'node:util';
import { Controller, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientProxyFactory, Ctx, EventPattern, Payload, Transport } from '@nestjs/microservices';
import { KeylaneClient, KeylaneServer } from 'keylane/nestjs';
import { lastValueFrom } from 'rxjs';

class Money {
  cents = 5;
}
class Named {
  toString = () => 'named';
}

const KEYS = ['', 'ä€😀', 0, 17, { id: 1 }, Buffer.from([0, 255, 128])];
const SAMPLES = [
  ...['text', '', 0, 1.5, false, [1, 'two'], { a: { b: null } }, new Money(), new Named(), Buffer.from([0, 255])],
  { key: 'only a key' },
  { key: 'tombstone', value: null },
  { key: 'more fields', value: 1, other: 2 },
  { key: 'placed', value: 'x', partition: 3, timestamp: String(given.now) },
  { value: { a: 1 }, headers: { text: 'ä', empty: '', bytes: Buffer.from([255]), twice: ['1', '2'] } },
  ...[...KEYS, ...Array.from({ length: 40 }, (_, i) => 'key'.repeat(i) + i)].map((key) => ({ key, value: 'keyed' })),
];

@Controller()
class Reader {
  @EventPattern(topic)
  read(@Payload() payload, @Ctx() context) {
    const withoutBatch = (value) => (value?.batchContext ? { ...value, batchContext: undefined } : value);
    const seen = [payload, context.getMessage(), context.getTopic(), context.getPartition(), context.getMetadata?.()];
    const shown = inspect(seen.map(withoutBatch), { depth: 5, sorted: true, breakLength: Infinity, compact: true });
    note('read', { shown: shown.replaceAll('batchContext: undefined, ', '') });
  }
}

@Module({ controllers: [Reader] })
class App {}

async function main() {
  const client = { brokers: [servers], connectionTimeout: 10_000 };
  const consumer = { groupId: group, maxWaitTimeInMs: 100 };
  const [serverOptions, clientOptions] = given.ours
    ? [{ strategy: new KeylaneServer(quick) }, { customClass: KeylaneClient, options: { kafka } }]
    : [
        { transport: Transport.KAFKA, options: { client, consumer, subscribe: { fromBeginning: true } } },
        { transport: Transport.KAFKA, options: { client, producerOnlyMode: true } },
      ];
  const emitter = ClientProxyFactory.create(clientOptions);
  for (const sample of SAMPLES) await lastValueFrom(emitter.emit(given.out, sample));
  const messages = [1, 2].map((value) => ({ key: 'batch', value }));
  const [{ topicName, errorCode, baseOffset }] = await lastValueFrom(emitter.emitBatch(given.out, { messages }));
  await emitter.close();
  note('emitted', { count: SAMPLES.length + 2, answer: [topicName, errorCode, typeof baseOffset] });
  await (await NestFactory.createMicroservice(App, serverOptions)).listen();
}
void main();
