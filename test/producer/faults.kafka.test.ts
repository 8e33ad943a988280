import { expect, onTestFinished, test } from 'vitest';
import { createProducer } from '../../src/producer/index.js';
import { useBrokers } from '../support/cluster.js';
import { readTopic } from '../support/read-topic.js';
import { LONG, scenario, until } from '../support/scenario.js';

const cluster = useBrokers({ 'broker.session.timeout.ms': 5000, 'broker.heartbeat.interval.ms': 1000 });
const KEYS = 30;

test('through kills and freezes, each send that resolved is in the log once and in order, and no error lies', async () => {
  const { brokers } = cluster;
  const s = await scenario({ brokers, create: false });
  await brokers.createTopic(
    s.topic,
    [
      [1, 2, 3],
      [2, 3, 1],
      [3, 1, 2],
    ],
    { 'min.insync.replicas': 2 },
  );
  // One sits out every fault, and the other's records time out in them.
  const senders = ['2m', '1500ms'].map((timeout, index) => {
    const kafka = { 'bootstrap.servers': brokers.linkedServers, 'message.timeout.ms': timeout };
    return { producer: createProducer({ kafka, logLevel: 'silent' }), name: `p${index}`, outcomes: [], settled: 0 };
  });
  const traffic = setInterval(() => {
    for (const sender of senders) {
      const { producer, name, outcomes } = sender;
      for (let left = 10; left > 0; left--) {
        const i = outcomes.push(undefined) - 1;
        const note = (outcome) => ((outcomes[i] = outcome), sender.settled++);
        producer.send({ topic: s.topic, key: `${name}-${i % KEYS}`, value: String(i) }).then(note, note);
      }
    }
  }, 20);
  onTestFinished(() => clearInterval(traffic));
  const [patient, hasty] = senders;
  const caughtUp = async () => {
    const sent = patient.outcomes.length + 200;
    await until('the sends so far', () => patient.outcomes.slice(0, sent).filter(Boolean).length === sent, 150_000);
  };
  const inDoubt = () => hasty.outcomes.filter((outcome) => outcome?.mayBeWritten).length;

  await caughtUp();
  for (let round = 0; round < (LONG ? 6 : 1); round++) {
    for (const fault of ['freeze', 'kill']) {
      const victim = (await brokers.leaders(s.topic))[round % 3];
      const before = inDoubt();
      await brokers[fault](victim);
      // A frozen broker wakes with requests that it has not read, and that were sent again elsewhere meanwhile.
      if (fault === 'freeze') await until('a send to be in doubt', () => inDoubt() > before);
      await until('another leader', async () => !(await brokers.leaders(s.topic)).includes(victim));
      await brokers.healAll();
      await caughtUp();
    }
  }
  clearInterval(traffic);
  await Promise.all(senders.map(({ producer }) => producer.close()));

  const log = await readTopic(s, s.topic, 3);
  expect(patient.outcomes.filter((outcome) => outcome instanceof Error)).toEqual([]);
  for (const { name, outcomes } of senders) {
    const written = log.filter(({ key }) => String(key).startsWith(name)).map(({ value }) => Number(value));
    const present = new Set(written);
    expect(written.length).toBe(present.size);
    const isTrue = (outcome, i) =>
      outcome instanceof Error ? outcome.mayBeWritten || !present.has(i) : present.has(i);
    expect(outcomes.filter((outcome, i) => !isTrue(outcome, i))).toEqual([]);
    for (let key = 0; key < KEYS; key++) {
      const resolved = written.filter((i) => i % KEYS === key && !(outcomes[i] instanceof Error));
      expect(resolved).toEqual(resolved.toSorted((a, b) => a - b));
    }
  }
}, 900_000);
