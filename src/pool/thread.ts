import { MessageChannel, receiveMessageOnPort, type MessagePort, type Worker } from 'node:worker_threads';
import type { Assignment } from '../core/common/index.js';
import { createEventRing, EventReader, type KeptEvents } from '../protocol/event-ring.js';
import { createFate, endThread, hasAborted, isEnding, markEnding } from '../protocol/fate.js';
import type {
  BatchReport,
  Call,
  CallName,
  Failure,
  FromThread,
  PartitionHook,
  Question,
  Response,
  Routed,
  RouteDescription,
  RouteInThread,
  Stage,
  ThreadStats,
  ThreadTask,
  TopicFacts,
  ToThread,
} from '../protocol/messages.js';
import { SLAB_RECORDS, type OutgoingSlab } from '../protocol/outgoing-slab.js';
import { SPELL, type Spell } from '../protocol/spelling.js';
import { deathBy, type Death, type Launch, type Launched } from './launch.js';

const OWN_EXIT_MS = 250;

export interface Answer {
  offset?: number;
  failure?: Failure;
}

export interface ThreadListener {
  /** The module is loaded. Returns the routes to set up, or why they will not do. */
  loaded(routes: RouteDescription[]): RouteInThread[] | Failure;
  /** The handler is loaded and set up. */
  ready(): void;
  /** The thread runs nothing more. */
  died(death: Death): void;
  wake(): void;
  /** `done` hears of each record, by its place in the slab. */
  produce(slab: OutgoingSlab, done: (place: number, failure?: Failure) => void): void;
  timeZone(zone: string): void;
  sources(paths: string[]): void;
  logLine(line: string): void;
  topicFacts(topic: string): Promise<TopicFacts>;
  question(question: Question): Promise<Response>;
}

/** One life of one worker thread, as the main thread sees it. */
export class Thread {
  stats: ThreadStats = { heapBytes: 0, gcSeconds: 0 };
  /** What the handler has to be called for. Undefined until it is set up. */
  calls: readonly CallName[] | undefined;
  loaded = false;
  hadRecords = false;
  /** Resolves when the thread has really stopped. */
  readonly stopped: Promise<void>;

  readonly #listener: ThreadListener;
  readonly #spell: Spell;
  readonly #port: MessagePort;
  readonly #fate = createFate();
  readonly #worker: Launched['worker'];
  /** By route and ticket. */
  readonly #failures = new Map<string, Failure | BatchReport>();
  readonly #answers = new Map<number, (answer: Answer) => void>();
  /** By assignment id: the `onAssigned` call of each partition that the thread has been told of. */
  readonly #assigned = new Map<number, Promise<Answer>>();
  /** The assignment ids whose `onAssigned` has succeeded. */
  readonly #known = new Set<number>();
  readonly #events: EventReader | undefined;
  readonly #receipts: number[] = [];
  #lastCall = 0;
  /** By their numbers, the produced records that the thread has yet to hear of. */
  #written: number[] = [];
  #failed: [number, Failure][] = [];
  #killedFor: Death | undefined;
  #death: Death | undefined;

  constructor(task: Omit<ThreadTask, 'port' | 'fate'>, launch: Launch, listener: ThreadListener) {
    const { port1, port2 } = new MessageChannel();
    this.#listener = listener;
    this.#spell = SPELL[task.spelling];
    this.#port = port1;
    port1.on('message', (message: FromThread) => this.#receive(message));
    const events = task.exactlyOnce ? createEventRing() : undefined;
    const host = { receiveNow: () => this.#receiveNow(), committed: (receipt: number) => this.#committed(receipt) };
    this.#events = events && new EventReader(events, host);
    const { worker, ended } = launch({ ...task, port: port2, fate: this.#fate, events });
    this.#worker = worker;
    this.stopped = ended.then((death) => this.#died(death));
  }

  get meter(): Worker['performance'] | undefined {
    return this.#worker?.performance;
  }

  get ending(): boolean {
    return isEnding(this.#fate);
  }

  /** True when native code has aborted in it. It then counts as dead, although it never stops. */
  checkAborted(): boolean {
    if (!hasAborted(this.#fate)) return false;
    this.#died(deathBy('exit', 'native code aborted'));
    return true;
  }

  send(slab: ArrayBuffer): void {
    this.hadRecords = true;
    this.#port.postMessage(slab, [slab]);
  }

  post(message: Exclude<ToThread, ArrayBuffer>): void {
    this.#port.postMessage(message);
  }

  /** The ring can be read before the message that was posted ahead of it has been delivered. */
  takeFailure(route: number, ticket: number): Failure | BatchReport {
    const key = `${route} ${ticket}`;
    while (!this.#failures.has(key) && this.#receiveNow());
    const failure = this.#failures.get(key);
    if (!failure) throw new Error(`no failure was reported for ticket ${ticket}`);
    this.#failures.delete(key);
    return failure;
  }

  takeOutput(route: number, ticket: number, calls: number): KeptEvents | undefined {
    return this.#events?.take(route, ticket, calls);
  }

  kill(death: Death): void {
    this.#killedFor ??= death;
    this.end();
  }

  /** A thread that listens ends itself, at a moment when it is not inside a native module, which could then abort. */
  end(): void {
    endThread(this.#fate, this.#worker, OWN_EXIT_MS);
    this.post({ type: 'exit' });
  }

  knows({ assignmentId }: Assignment): boolean {
    return this.#known.has(assignmentId);
  }

  call(call: Call): Promise<Answer> {
    if (!this.calls?.includes(call.name)) return Promise.resolve({});
    if (this.#death) return Promise.resolve({ failure: this.#death.failure });
    const id = ++this.#lastCall;
    this.post({ type: 'call', id, call });
    return new Promise((resolve) => this.#answers.set(id, resolve));
  }

  /** Runs a hook for those of the partitions that it has not run for. A failed `onAssigned` can be run again. */
  async hook(name: PartitionHook, partitions: readonly Assignment[]): Promise<Failure | undefined> {
    const assigned = this.#assigned;
    const due = partitions.filter(({ assignmentId }) => assigned.has(assignmentId) !== (name === 'onAssigned'));
    if (name !== 'onAssigned') {
      for (const { assignmentId } of partitions) this.post({ type: 'forget', assignmentId });
      const pending = due.map(({ assignmentId }) => assigned.get(assignmentId) ?? Promise.resolve({}));
      for (const { assignmentId } of due) assigned.delete(assignmentId);
      // Whatever onAssigned is still taking, this hook is there to give back.
      await Promise.all(pending);
      for (const { assignmentId } of due) this.#known.delete(assignmentId);
      return due.length > 0 ? (await this.call({ name, partitions: routed(due) })).failure : undefined;
    }
    if (due.length > 0) {
      for (const { assignmentId, topic, partition } of due)
        this.post({ type: 'partition', assignmentId, topic, partition });
      const answer = this.call({ name, partitions: routed(due) });
      for (const { assignmentId } of due) assigned.set(assignmentId, answer);
      void answer.then(({ failure }) => {
        for (const { assignmentId } of due) {
          if (failure) assigned.delete(assignmentId);
          else this.#known.add(assignmentId);
        }
      });
    }
    const answers = await Promise.all(
      partitions.map(({ assignmentId }) => assigned.get(assignmentId) ?? Promise.resolve<Answer>({})),
    );
    return answers.find(({ failure }) => failure)?.failure;
  }

  #died(found: Death): void {
    if (this.#death) return;
    markEnding(this.#fate);
    while (this.#receiveNow());
    this.#port.close();
    const death = (this.#death = this.#killedFor ?? found);
    for (const done of this.#answers.values()) done({ failure: death.failure });
    this.#listener.died(death);
  }

  #receiveNow(): boolean {
    const received = receiveMessageOnPort(this.#port);
    if (received) this.#receive(received.message as FromThread);
    return received !== undefined;
  }

  #receive(message: FromThread): void {
    if (message === null) return this.#listener.wake();
    switch (message.type) {
      case 'loaded': {
        this.loaded = true;
        const routes = this.#listener.loaded(message.routes);
        if (Array.isArray(routes)) this.post({ type: 'routes', routes });
        else this.kill({ cause: 'setup', failure: routes });
        break;
      }
      case 'ready':
        this.calls = message.calls;
        this.#listener.ready();
        break;
      case 'unusable':
        this.kill({
          cause: 'setup',
          failure: { ...message.failure, message: explain(message.stage, message.failure, this.#spell) },
        });
        break;
      case 'failure':
        this.#failures.set(`${message.route} ${message.ticket}`, message.failure);
        break;
      case 'answer':
        this.#answers.get(message.id)?.(message);
        this.#answers.delete(message.id);
        break;
      case 'produce': {
        const first = message.id * SLAB_RECORDS;
        this.#listener.produce(message.slab, (place, failure) => this.#acknowledge(first + place, failure));
        break;
      }
      case 'spill':
        this.#events?.spilled(message);
        break;
      case 'question': {
        const { id, question } = message;
        // Messages are also read in the midst of a tick, when the core cannot answer.
        const asked = Promise.resolve(question).then((each) => this.#listener.question(each));
        void asked.then((response) => this.post({ type: 'response', id, ...response }));
        break;
      }
      case 'ask-topic': {
        const { topic } = message;
        void this.#listener.topicFacts(topic).then((facts) => this.post({ type: 'topic', topic, facts }));
        break;
      }
      case 'time-zone':
        this.#listener.timeZone(message.zone);
        break;
      case 'sources':
        this.#listener.sources(message.paths);
        break;
      case 'log':
        this.#listener.logLine(message.line);
        break;
      case 'stats':
        this.stats = message.stats;
    }
  }

  #committed(receipt: number): void {
    if (this.#receipts.push(receipt) > 1) return;
    queueMicrotask(() => this.post({ type: 'committed', receipts: this.#receipts.splice(0) }));
  }

  #acknowledge(number: number, failure: Failure | undefined): void {
    if (failure) this.#failed.push([number, failure]);
    else this.#written.push(number);
    if (this.#written.length + this.#failed.length > 1) return;
    queueMicrotask(() => {
      this.post({ type: 'produced', written: new Float64Array(this.#written), failed: this.#failed });
      this.#written = [];
      this.#failed = [];
    });
  }
}

function routed(partitions: readonly Assignment[]): Routed[] {
  return partitions.map(({ topic, partition, route }) => ({ topic, partition, route }));
}

function explain(stage: Stage, { message }: Failure, spell: Spell): string {
  if (stage === 'setup') return `the handler's setup() threw: ${message}`;
  return `${spell(stage === 'load' ? 'handler' : 'preload')} does not load: ${message}`;
}
