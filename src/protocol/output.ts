import { writeSync } from 'node:fs';
import { BroadcastChannel, isMainThread } from 'node:worker_threads';
import { MOST_UNWRITTEN_BYTES } from './output-backlog.js';
import { writeFromMain } from './output-main.js';
import { countDropped, pause, RELAYED, RELAYED_BYTES, shared, type Descriptor, type Relayed } from './output-shared.js';
import { Turn } from './output-turns.js';

const FULL_WAIT_MS = 1;

let channel: BroadcastChannel | undefined;

/**
 * Writes to stdout or stderr. The main thread never waits. Any other waits until the system has the bytes, so that its
 * death cannot lose them.
 */
export function writeOutput(descriptor: Descriptor, data: string | Uint8Array): void {
  if (isMainThread) return writeFromMain(descriptor, data);
  if (Atomics.load(shared.words, RELAYED)) return relay([descriptor, data]);
  const bytes = typeof data === 'string' ? Buffer.from(data) : data;
  const turn = new Turn(shared.turns[descriptor]);
  turn.wait();
  for (let written = 0; written < bytes.length;) {
    try {
      written += writeSync(descriptor, bytes, written);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') {
        // With no reader or no room on the disk, there is nowhere to say so.
        countDropped();
        break;
      }
      turn.keep();
      pause(FULL_WAIT_MS);
    }
  }
  turn.end();
}

function relay(message: Relayed): void {
  while (Atomics.load(shared.words, RELAYED_BYTES) > MOST_UNWRITTEN_BYTES) pause(FULL_WAIT_MS);
  channel ??= new BroadcastChannel(shared.channel).unref();
  channel.postMessage(message);
  Atomics.add(shared.words, RELAYED_BYTES, message[1].length);
}
