import { nameOf, type FetchError } from '../core/common/index.js';
import type { TopicPartition } from '../protocol/messages.js';
import { createRecordColumns } from '../protocol/record-columns.js';
import { ENTRY_RECORD, ENTRY_WORDS, Slab } from '../protocol/slab.js';
import type { NativeClient } from './addon.js';
import type { Admin } from './admin.js';
import { dequeueFrom } from './answers.js';
import { KafkaError } from './errors.js';

const MOST_RECORDS = 2048;
const MOST_BYTES = 2 ** 20;
/** A position can pass transaction markers with no record to announce it. */
const LOOK_AGAIN_MS = 50;
const SILENCE_MS = 30_000;
/** Damage on the way is gone at the next fetch. */
const MOST_FETCHES = 3;
const QUEUE = 0;

/** What a client that reads logs for a command needs, so that its memory stays flat. */
export const READER_PROPERTIES = {
  'queued.max.messages.kbytes': '4096',
  'queued.min.messages': '20000',
  'fetch.queue.backoff.ms': '2',
  'fetch.wait.max.ms': '100',
};

/** A slab, and where each record lies in it. */
interface Records {
  slab: Slab;
  places: number[];
}

export function unpack(client: Pick<NativeClient, 'pack'>, ids: Int32Array): Records {
  const entries = new Int32Array(ids.length * ENTRY_WORDS);
  ids.forEach((id, i) => (entries[i * ENTRY_WORDS + ENTRY_RECORD] = id));
  const slab = new Slab(client.pack(entries, ENTRY_WORDS));
  return { slab, places: Array.from(ids, (_, i) => slab.words[slab.entry(i) + ENTRY_RECORD]) };
}

/** The records from one offset up to another, some at a time. A client reads one partition at once. */
export async function* readLog(
  admin: Admin,
  source: TopicPartition,
  from: number,
  until: number,
): AsyncGenerator<Records> {
  for (let next = from, failures = 0; next < until;) {
    const { reached, error } = yield* readUntilError(admin, source, next, until);
    failures = reached > next ? 1 : failures + 1;
    next = reached;
    if (error && (error.kind === 'reset' || failures >= MOST_FETCHES))
      throw new Error(`${nameOf(source)} cannot be read at ${reached}: ${error.message}`);
  }
}

async function* readUntilError(
  admin: Admin,
  source: TopicPartition,
  from: number,
  until: number,
): AsyncGenerator<Records, { reached: number; error?: FetchError }> {
  const { client } = admin;
  const columns = createRecordColumns(MOST_RECORDS);
  client.open(QUEUE, source.topic, source.partition);
  try {
    const code = client.startReading(QUEUE, from);
    if (code) throw new KafkaError(code);
    for (let next = from, movedAtMs = performance.now(); next < until;) {
      const { count, position, error } = dequeueFrom(client, QUEUE, MOST_BYTES, columns);
      const reached = Math.max(next, position?.offset ?? 0, count > 0 ? columns.offsets[count - 1] + 1 : 0);
      if (count > 0) {
        const { slab, places } = unpack(client, columns.ids.subarray(0, count));
        client.release(columns.ids.subarray(0, count));
        yield { slab, places: places.filter((at) => slab.offset(at) >= next && slab.offset(at) < until) };
      }
      if (error && reached < until) return { reached, error };
      if (reached > next) [next, movedAtMs] = [reached, performance.now()];
      else if (performance.now() - movedAtMs > SILENCE_MS)
        throw new Error(
          `the leader of ${nameOf(source)} has sent nothing for ${SILENCE_MS / 1000} s, at offset ${next}`,
        );
      else await untilReadable(admin);
    }
    return { reached: until };
  } finally {
    client.close(QUEUE);
  }
}

function untilReadable(admin: Admin): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, LOOK_AGAIN_MS);
    admin.onReadable(() => {
      clearTimeout(timer);
      resolve();
    });
  });
}
