import kafkajs from 'kafkajs';
import { runSender } from '../programs/sender.js';

const { Kafka, logLevel, Partitioners } = kafkajs;

await runSender(async ({ bootstrap, topic }) => {
  const kafka = new Kafka({ brokers: bootstrap.split(','), logLevel: logLevel.ERROR });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  await producer.connect();
  return {
    send: (key, value) => producer.send({ topic, acks: -1, messages: [{ key, value }] }),
    close: () => producer.disconnect(),
  };
});
