/** Calls the mock dependency once for each record. A thread's calls share a connection, so that they cost little CPU. */
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import type { Handler } from '../../../src/handler/types.js';
import { readJob, type CallJob } from '../../job.js';
import { Counter } from '../counter.js';

const counter = new Counter();
const waiting = new Map<string, () => void>();
let calls = 0;

export default {
  async setup() {
    const socket = connect({ host: '127.0.0.1', port: readJob<CallJob>().port, noDelay: true });
    await once(socket, 'connect');
    createInterface({ input: socket }).on('line', (id) => {
      waiting.get(id)?.();
      waiting.delete(id);
    });
    return socket;
  },
  handle(_record, { state: socket }) {
    counter.start();
    const id = String(calls++);
    socket.write(`${id}\n`);
    return new Promise<void>((resolve) => waiting.set(id, resolve));
  },
  teardown: ({ state: socket }) => socket.destroy(),
} satisfies Handler<Socket>;
