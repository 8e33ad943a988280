import { MessageChannel, receiveMessageOnPort, type MessagePort, type Worker } from 'node:worker_threads';
import type { Piscina } from 'piscina';
import type { ThreadDeath } from '../core/events.js';
import { plain } from '../core/partition.js';
import type { Assignment } from '../core/ports.js';
import type { Board } from '../protocol/board.js';
import type {
  Call,
  CallName,
  Failure,
  FromThread,
  OutgoingRecord,
  PartitionHook,
  ThreadStats,
  ThreadTask,
  ToThread,
} from '../protocol/messages.js';

export interface Answer {
  offset?: number;
  failure?: Failure;
}

export interface Death {
  cause: ThreadDeath;
  failure: Failure;
}

export interface ThreadListener {
  /** The handler is loaded and set up. */
  ready(): void;
  /** The thread has really stopped. */
  died(death: Death): void;
  wake(): void;
  produce(record: OutgoingRecord, done: (failure?: Failure) => void): void;
}

/** One life of one worker thread, as the main thread sees it. */
export class Thread {
  readonly board: Board;
  stats: ThreadStats = { heapBytes: 0, gcSeconds: 0 };
  /** What the handler has to be called for. Undefined until it is set up. */
  calls: readonly CallName[] | undefined;
  /** Known once the thread has said which it is. */
  worker: Worker | undefined;

  readonly #piscina: Piscina;
  readonly #listener: ThreadListener;
  readonly #port: MessagePort;
  readonly #failures = new Map<number, Failure>();
  readonly #answers = new Map<number, (answer: Answer) => void>();
  /** By epoch: the `onAssigned` call of each partition that the thread has been told of. */
  readonly #assigned = new Map<number, Promise<Answer>>();
  #lastCall = 0;
  #produced: { id: number; failure?: Failure }[] = [];
  #exited: Promise<unknown> = Promise.resolve();
  #killedFor: Death | undefined;

  constructor(piscina: Piscina, task: Omit<ThreadTask, 'port'>, listener: ThreadListener) {
    const { port1, port2 } = new MessageChannel();
    this.board = task.board;
    this.#piscina = piscina;
    this.#listener = listener;
    this.#port = port1;
    port1.on('message', (message: FromThread) => this.#receive(message));
    piscina.run({ ...task, port: port2 }, { transferList: [port2] }).catch(async (error: unknown) => {
      // The task settles before its thread has stopped, and until then a handler may still be running.
      await this.#exited;
      while (this.#receiveNow());
      port1.close();
      const death = this.#killedFor ?? deathOf(error);
      for (const done of this.#answers.values()) done({ failure: death.failure });
      listener.died(death);
    });
  }

  post(message: ToThread): void {
    this.#port.postMessage(message, message instanceof ArrayBuffer ? [message] : []);
  }

  /** The ring can be read before the message that was posted ahead of it has been delivered. */
  takeFailure(ticket: number): Failure {
    while (!this.#failures.has(ticket) && this.#receiveNow());
    const failure = this.#failures.get(ticket);
    if (!failure) throw new Error(`no failure was reported for ticket ${ticket}`);
    this.#failures.delete(ticket);
    return failure;
  }

  kill(death: Death): void {
    this.#killedFor ??= death;
    void this.worker?.terminate();
  }

  call(call: Call): Promise<Answer> {
    if (!this.calls?.includes(call.name)) return Promise.resolve({});
    const id = ++this.#lastCall;
    this.post({ type: 'call', id, call });
    return new Promise((resolve) => this.#answers.set(id, resolve));
  }

  /** Runs a hook for those of the partitions that it has not run for. A failed `onAssigned` can be run again. */
  async hook(name: PartitionHook, partitions: readonly Assignment[]): Promise<Failure | undefined> {
    const assigned = this.#assigned;
    const due = partitions.filter(({ epoch }) => assigned.has(epoch) !== (name === 'onAssigned'));
    if (name !== 'onAssigned') {
      for (const { epoch } of partitions) this.post({ type: 'forget', epoch });
      const pending = due.map(({ epoch }) => assigned.get(epoch) ?? Promise.resolve({}));
      for (const { epoch } of due) assigned.delete(epoch);
      // Whatever onAssigned is still taking, this hook is there to give back.
      await Promise.all(pending);
      return due.length > 0 ? (await this.call({ name, partitions: plain(due) })).failure : undefined;
    }
    if (due.length > 0) {
      for (const { epoch, topic, partition } of due) this.post({ type: 'partition', epoch, topic, partition });
      const answer = this.call({ name, partitions: plain(due) });
      for (const { epoch } of due) assigned.set(epoch, answer);
      void answer.then(({ failure }) => failure && due.forEach(({ epoch }) => assigned.delete(epoch)));
    }
    const answers = await Promise.all(
      partitions.map(({ epoch }) => assigned.get(epoch) ?? Promise.resolve<Answer>({})),
    );
    return answers.find(({ failure }) => failure)?.failure;
  }

  #receiveNow(): boolean {
    const received = receiveMessageOnPort(this.#port);
    if (received) this.#receive(received.message as FromThread);
    return received !== undefined;
  }

  #receive(message: FromThread): void {
    if (message === null) return this.#listener.wake();
    switch (message.type) {
      case 'hello': {
        const worker = (this.worker = this.#piscina.threads.find(({ threadId }) => threadId === message.threadId));
        if (worker) this.#exited = new Promise((resolve) => worker.once('exit', resolve));
        break;
      }
      case 'ready':
        this.calls = message.calls;
        this.#listener.ready();
        break;
      case 'unusable':
        this.kill({
          cause: 'setup',
          failure: { ...message.failure, message: explain(message.stage, message.failure) },
        });
        break;
      case 'failure':
        this.#failures.set(message.ticket, message.failure);
        break;
      case 'answer':
        this.#answers.get(message.id)?.(message);
        this.#answers.delete(message.id);
        break;
      case 'produce':
        for (const record of message.records) {
          this.#listener.produce(record, (failure) => this.#acknowledge(record.id, failure));
        }
        break;
      case 'stats':
        this.stats = message.stats;
    }
  }

  #acknowledge(id: number, failure: Failure | undefined): void {
    if (this.#produced.push({ id, failure }) > 1) return;
    queueMicrotask(() => {
      this.post({ type: 'produced', results: this.#produced });
      this.#produced = [];
    });
  }
}

function explain(stage: 'load' | 'setup', { message }: Failure): string {
  return `${stage === 'load' ? 'KEYLANE_HANDLER does not load' : "the handler's setup() threw"}: ${message}`;
}

function deathOf(error: unknown): Death {
  const { code, message = String(error), stack } = (error ?? {}) as Partial<NodeJS.ErrnoException>;
  const cause =
    code === 'ERR_WORKER_OUT_OF_MEMORY'
      ? 'out_of_memory'
      : /^worker exited with code/.test(message)
        ? 'exit'
        : 'uncaught_error';
  const failure: Failure = { kind: 'error', name: 'ThreadDied', message: `its thread died (${cause}): ${message}` };
  return { cause, failure: cause === 'uncaught_error' ? { ...failure, stack } : failure };
}
