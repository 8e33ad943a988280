/** A limit: the handler alone, in as many loops as the concurrency allows, with no Kafka and no order. */
import { once } from 'node:events';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { KEY_BYTES, LAST_BYTE } from '../checksum.js';
import { countOf, readJob } from '../job.js';
import { createHandle } from './handler.js';

const job = readJob();

if (isMainThread) {
  const next = new Int32Array(new SharedArrayBuffer(4));
  const workers = Array.from({ length: job.threads }, (_, thread) => {
    const loops = Math.floor((job.concurrency + thread) / job.threads);
    return new Worker(new URL(import.meta.url), { workerData: { next, loops } });
  });
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  for (const worker of workers) worker.postMessage('start');
  process.on('SIGTERM', () => process.exit(0));
} else if (parentPort) {
  const { next, loops } = workerData as { next: Int32Array; loops: number };
  const handle = createHandle(job);
  const key = Buffer.alloc(KEY_BYTES, LAST_BYTE);
  const value = Buffer.alloc(job.valueBytes, LAST_BYTE);
  const { ranges } = job;
  const total = countOf(ranges);
  const loop = async (): Promise<void> => {
    // The ranges are all of one length.
    for (let i = Atomics.add(next, 0, 1); i < total; i = Atomics.add(next, 0, 1)) {
      const partition = i % ranges.length;
      const running = handle(partition, ranges[partition].from + Math.floor(i / ranges.length), key, value);
      if (running) await running;
    }
  };
  parentPort.on('message', () => void Promise.all(Array.from({ length: loops }, loop)));
  parentPort.postMessage('ready');
}
