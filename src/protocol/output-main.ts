/** The main thread's output. It polls Kafka and answers signals and probes, so it never waits for a reader. */
import { performance } from 'node:perf_hooks';
import { clearInterval, setInterval } from 'node:timers';
import { setTimeout as sleep } from 'node:timers/promises';
import { BroadcastChannel, isMainThread, receiveMessageOnPort, type MessagePort } from 'node:worker_threads';
import { Backlog, MOST_UNWRITTEN_BYTES } from './output-backlog.js';
import { countDropped, pause, RELAYED, RELAYED_BYTES, shared, type Descriptor, type Relayed } from './output-shared.js';

const RETRY_MS = 2;
const EXIT_PATIENCE_MS = 2000;
/** Not every replaced `write` calls back. */
const CONFIRM_PATIENCE_MS = 1000;

const backlogs = new Map<Descriptor, Backlog>();
let retry: NodeJS.Timeout | undefined;
let channel: BroadcastChannel | undefined;
/** Calls of a replaced `write` that have not called back. */
let unconfirmed = 0;

const streamOf = (descriptor: Descriptor): NodeJS.WriteStream & { fd: number } =>
  descriptor === 1 ? process.stdout : process.stderr;

/** PM2's cluster mode, for one, takes the output that way, and nobody reads the descriptor. */
function isReplaced(descriptor: Descriptor): boolean {
  const stream = streamOf(descriptor);
  return Reflect.get(stream, 'write') !== Reflect.get(Object.getPrototypeOf(stream) as object, 'write');
}

export function writeFromMain(descriptor: Descriptor, data: string | Uint8Array): void {
  if (!isReplaced(descriptor)) return writeToDescriptor(descriptor, data);
  relayThreads();
  const stream = streamOf(descriptor);
  if (stream.writableLength > MOST_UNWRITTEN_BYTES) return countDropped();
  unconfirmed++;
  try {
    stream.write(typeof data === 'string' ? data : Buffer.from(data), 'utf8', (error) => {
      unconfirmed--;
      if (!error) return;
      countDropped();
      // The stream is about to emit it, which with no listener would end the process.
      if (stream.listenerCount('error') === 0) stream.once('error', () => undefined);
    });
  } catch {
    unconfirmed--;
    countDropped();
  }
}

export function writeToDescriptor(descriptor: Descriptor, data: string | Uint8Array): void {
  const backlog = backlogs.get(descriptor) ?? new Backlog(streamOf(descriptor), shared.turns[descriptor], countDropped);
  backlogs.set(descriptor, backlog);
  backlog.add(Buffer.from(data));
  writeBacklogs();
}

/** Resolves when all has been written, or after so long. The exit then waits no more. */
export async function finishOutput(patienceMs: number): Promise<void> {
  const endMs = performance.now() + patienceMs;
  const confirmByMs = performance.now() + CONFIRM_PATIENCE_MS;
  const isDone = (): boolean => writeAll() && (unconfirmed === 0 || performance.now() > confirmByMs);
  while (!isDone() && performance.now() < endMs) await sleep(RETRY_MS);
  backlogs.clear();
}

/** The same, for a process in which nothing more may run. */
export function finishOutputNow(patienceMs: number): void {
  const endMs = performance.now() + patienceMs;
  while (!writeAll() && performance.now() < endMs) pause(RETRY_MS);
  // No callback can come now, but a write to a file is under way on another thread.
  if (unconfirmed > 0) pause(Math.min(100, endMs - performance.now()));
}

function writeAll(): boolean {
  for (let got; channel && (got = receiveMessageOnPort(channel as unknown as MessagePort));)
    takeRelayed(got.message as Relayed);
  return writeBacklogs();
}

/** While lines wait, it tries again, and once more at the exit. They do not keep the process alive. */
function writeBacklogs(): boolean {
  let done = true;
  for (const backlog of backlogs.values()) done = backlog.write() && done;
  if (!done && !retry) {
    retry = setInterval(writeBacklogs, RETRY_MS).unref();
    process.on('exit', atExit);
  } else if (done && retry) {
    clearInterval(retry);
    retry = undefined;
    process.off('exit', atExit);
  }
  return done;
}

function atExit(): void {
  finishOutputNow(EXIT_PATIENCE_MS);
}

function relayThreads(): void {
  // Of several copies of this module, only one listens.
  if (Atomics.load(shared.words, RELAYED)) return;
  channel = new BroadcastChannel(shared.channel);
  channel.onmessage = (event) => takeRelayed((event as { data: Relayed }).data);
  channel.unref();
  Atomics.store(shared.words, RELAYED, 1);
}

function takeRelayed([descriptor, data]: Relayed): void {
  Atomics.sub(shared.words, RELAYED_BYTES, data.length);
  writeFromMain(descriptor, data);
}

/** Call it before a thread starts, which may write before this one does. */
export function prepareOutput(): void {
  if (isMainThread && (isReplaced(1) || isReplaced(2))) relayThreads();
}
