// A stage that forwards, for the tests of exactly once, and the judgement of what it wrote.
import { checkOutput } from '../../src/harness/output-checker.js';
import { readCommitted } from '../../src/harness/read-committed.js';
import { Admin } from '../../src/kafka/admin.js';
import { READER_PROPERTIES } from '../../src/kafka/log-reader.js';
import { partitionsOf } from '../../src/protocol/partitions.js';

export { noOutputFaults } from '../../src/harness/output-checker.js';

const POISON_EVERY = 101;

/**
 * Every attempt produces two events, whose keys differ, and then some fail. A hot key's do while the gate `stuck` is open.
 * Each event says whether its attempt will.
 */
async function forward({ partition, offset, key }, { produce, attempt }, tools) {
  const { args, member, sleep, isOpen, PermanentError, RetryLaterError } = tools;
  const hot = `${key}`.startsWith('hot');
  const error =
    (hot && isOpen('stuck') && new RetryLaterError('its endpoint is down')) ||
    (offset % args.poisonEvery === 7 && new PermanentError('poison')) ||
    (Math.random() < 0.02 && new Error('a passing fault'));
  const name = `${member}, attempt ${attempt}, ${Math.random().toString(36).slice(2, 8)}`;
  const send = (part) => {
    const event = { partition, offset, lane: `${key}`, part, attempt: name, failed: Boolean(error) };
    return produce({ topic: args.out, key: `${key}/${part}`, value: JSON.stringify(event) });
  };
  await send(0);
  // So that commits fall between the two.
  if (!hot) await sleep(20 * Math.random());
  void send(1);
  if (error) throw error;
}

/** The options of a worker that forwards to `out`. */
export const forwarder = ({ out, dead }, env = {}) => ({
  handle: forward,
  args: { out, poisonEvery: POISON_EVERY },
  env: {
    KEYLANE_EXACTLY_ONCE: 'on',
    KEYLANE_COMMIT_INTERVAL: undefined,
    KEYLANE_DEAD_LETTER_TOPIC: dead,
    KEYLANE_MAX_ATTEMPTS: '1000',
    KEYLANE_RETRY_BACKOFF: '20ms',
    KEYLANE_RETRY_BACKOFF_MAX: '500ms',
    ...env,
  },
});

/** A topic's committed records, a list for each partition. `header(name)` gives text. */
export async function committedRecords(s, topic) {
  const properties = { ...READER_PROPERTIES, 'bootstrap.servers': s.servers, 'isolation.level': 'read_committed' };
  const partitions = partitionsOf(topic, (await s.cluster.topics()).get(topic));
  const reader = new Admin(properties);
  const take = (slab, at) => ({
    key: `${slab.key(at)}`,
    value: `${slab.value(at)}`,
    header: (name) => `${slab.headerValue(slab.findHeader(at, name))}`,
  });
  return readCommitted({ cluster: s.cluster, reader }, partitions, take).finally(() => reader.close());
}

/** The checker's findings on all that the scenario's topic holds. */
export async function outputFaults(s, { out, dead }) {
  const read = async (topic, parse) => (await committedRecords(s, topic)).map((log) => log.map(parse));
  const events = await read(out, ({ value }) => JSON.parse(value));
  const deadLetters = await read(dead, ({ key, header }) => ({
    partition: Number(header('keylane-partition')),
    offset: Number(header('keylane-offset')),
    lane: key,
  }));
  const isPoison = (_, offset) => offset % POISON_EVERY === 7;
  return checkOutput({ events, deadLetters }, { ends: await s.ends(), parts: 2, isPoison });
}

export const firstFew = (faults) =>
  Object.fromEntries(Object.entries(faults).map(([kind, found]) => [kind, found.slice(0, 10)]));

export const countsOf = (faults) =>
  Object.fromEntries(Object.entries(faults).map(([kind, { length }]) => [kind, length]));
