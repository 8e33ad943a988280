import { rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Env } from '../config/environment.js';
import type { Cluster } from '../kafka/cluster.js';
import { partitionsOf } from '../protocol/partitions.js';
import type { Slab } from '../protocol/slab.js';
import { complaintOf } from '../harness/complaints.js';
import { Fleet, type Member } from './fleet.js';
import { HistoryFile, historyNowMs } from '../harness/history.js';
import type { Evidence, Span } from './judge.js';
import type { ForwardedEvent, Output } from '../harness/output-checker.js';
import { readCommitted } from '../harness/read-committed.js';
import type { Plan } from './plan.js';
import type { Scratch } from '../harness/scratch.js';
import { Traffic } from '../harness/traffic.js';
import { until } from '../harness/until.js';
import { overriding, scratchEnv, STAND_IN_ENV } from '../harness/user-settings.js';

export const DRILL_HANDLER = createRequire(import.meta.url).resolve('./handler.js');
const KEYS_A_PARTITION = 50;
const VALUE = Buffer.alloc(100, 'drill ');
/** Faults strike after this much work, and at no fixed point between two commits. */
const LEAD_MS = 1000;

export interface StageOptions {
  scratch: Scratch;
  plan: Plan;
  env: Env;
  dir: string;
  topic: string;
  /** With exactly once, the handler forwards to it. */
  outputTopic: string | undefined;
  group: string;
  /** The longest wait for anything. */
  patienceMs: number;
}

/** One scenario's topic, group, workers and traffic. */
export class Stage {
  readonly plan: Plan;
  readonly fleet: Fleet;
  readonly history: HistoryFile;
  /** What the scenario expected and did not see. */
  readonly problems: string[] = [];
  displaced: Member | undefined;

  readonly #options: StageOptions;
  readonly #stallFile: string;
  /** The topic is new and has one idempotent writer a partition, so a record's index here is its offset. */
  readonly #sentAtMs: number[][] = [];
  readonly #steps: Span[] = [];
  readonly #traffic: Traffic[] = [];
  readonly #clients: Cluster[] = [];
  #stall: Span | undefined;
  #output: Output | undefined;
  #watching: Promise<void> | undefined;
  #closing = false;
  #cutShort = true;

  constructor(options: StageOptions) {
    const { plan, env, dir, topic, outputTopic, group } = options;
    this.#options = options;
    this.plan = plan;
    this.#stallFile = join(dir, `${topic}.stall`);
    this.history = new HistoryFile(join(dir, `${topic}.history`));
    const changes = {
      ...scratchEnv(group),
      KEYLANE_TOPICS: topic,
      KEYLANE_HANDLER: DRILL_HANDLER,
      ...STAND_IN_ENV,
      DRILL_HANDLER_MS: String(plan.handlerMs),
      DRILL_STALL_FILE: this.#stallFile,
      DRILL_OUTPUT_TOPIC: outputTopic,
    };
    this.fleet = new Fleet(overriding(env, changes), this.history);
  }

  /** Resolves with a settled group that keeps up with the traffic and has committed. */
  async open(staticMembers: number): Promise<void> {
    const { scratch, plan, group } = this.#options;
    scratch.say(`  starting ${plan.members} workers`);
    for (let i = 0; i < plan.members; i++) this.fleet.start(i < staticMembers ? `${group}-${i + 1}` : undefined);
    await this.until('the workers to share the partitions', () => this.fleet.isSettled(plan.partitions));
    this.#send(plan.partitions);
    this.#watching = this.#watchCommits();
    await this.#flow();
    const hasCommit = (): boolean => this.history.read().some((event) => event.type === 'commit' && event.offset > 0);
    await this.until('a first commit', hasCommit);
  }

  /** Does something to the group, and times how long it takes to settle and catch up. */
  async step(what: string, act: () => unknown): Promise<void> {
    this.#options.scratch.say(`  ${what}`);
    const span = { fromMs: historyNowMs(), toMs: 0 };
    this.#steps.push(span);
    try {
      await act();
      await this.until('the group to settle', () => this.fleet.isSettled(this.#sentAtMs.length));
      await this.#catchUp();
    } finally {
      span.toMs = historyNowMs();
    }
    await this.#flow();
  }

  async until<T>(what: string, condition: () => T | false | undefined): Promise<T> {
    const { scratch, patienceMs } = this.#options;
    const look = (): T | false | undefined => {
      scratch.signal.throwIfAborted();
      this.fleet.update();
      return condition();
    };
    try {
      return await until(what, look, patienceMs);
    } catch (cause) {
      if (!(cause instanceof Error && cause.message.startsWith('gave up'))) throw cause;
      throw new Error(cause.message + complaintOf(...this.fleet.members.map(({ worker }) => worker)), { cause });
    }
  }

  async stopCleanly(member: Member): Promise<void> {
    const status = await this.fleet.stop(member);
    if (status !== 0) this.problems.push(`${member.name} stopped with ${status}${complaintOf(member.worker)}`);
    this.#options.scratch.signal.throwIfAborted();
  }

  async stallDependency(): Promise<void> {
    const stall = (this.#stall = { fromMs: historyNowMs(), toMs: Infinity });
    writeFileSync(this.#stallFile, '');
    await this.#sleep(this.plan.stallMs);
    rmSync(this.#stallFile);
    stall.toMs = historyNowMs();
  }

  async addPartitions(count: number): Promise<void> {
    await this.#options.scratch.cluster.addPartitions(this.#options.topic, this.#sentAtMs.length + count);
    this.#send(count);
  }

  /** Ends the traffic, lets the workers finish it, stops them, expects the commits at the log ends and reads the output. */
  async finish(): Promise<void> {
    await Promise.all(this.#traffic.map((traffic) => traffic.stop()));
    await this.#catchUp();
    this.#cutShort = false;
    await Promise.all(this.fleet.members.filter(({ counted }) => counted).map((member) => this.stopCleanly(member)));
    const { scratch, topic, outputTopic, group } = this.#options;
    for (const commit of await scratch.cluster.committed(group, partitionsOf(topic, this.#sentAtMs.length))) {
      const end = this.#sentAtMs[commit.partition].length;
      if (commit.offset !== end)
        this.problems.push(`partition ${commit.partition} was left at offset ${commit.offset} of ${end}`);
    }
    if (outputTopic) this.#output = await this.#read(outputTopic);
  }

  /** Workers are asked to stop, not killed: a group can be deleted at once only when its members have left. */
  async close(): Promise<Evidence> {
    this.#closing = true;
    rmSync(this.#stallFile, { force: true });
    const sending = Promise.allSettled(this.#traffic.map((traffic) => traffic.stop()));
    await Promise.all(this.fleet.members.map((member) => this.fleet.stop(member)));
    await Promise.all([sending, this.#watching]);
    for (const client of this.#clients) client.close();
    const history = this.history.read();
    this.history.close();
    const { topic } = this.#options;
    const displaced = this.displaced?.name;
    return {
      topic,
      history,
      sentAtMs: this.#sentAtMs,
      steps: this.#steps,
      stall: this.#stall,
      displaced,
      cutShort: this.#cutShort,
      output: this.#output,
    };
  }

  /** Sends to so many more partitions, by a new client: one that knows the topic learns late that it has grown. */
  #send(count: number): void {
    const { scratch, topic, plan } = this.#options;
    const first = this.#sentAtMs.length;
    const client = scratch.connection.client();
    this.#clients.push(client);
    this.#sentAtMs.push(...Array.from({ length: count }, () => []));
    const traffic = new Traffic(client, (plan.perSecond * count) / plan.partitions, Infinity, (index) => {
      const partition = first + (index % count);
      this.#sentAtMs[partition].push(historyNowMs());
      return { topic, partition, key: `key-${Math.floor(Math.random() * KEYS_A_PARTITION)}`, value: VALUE };
    });
    this.#traffic.push(traffic);
  }

  async #read(topic: string): Promise<Output> {
    const { scratch, plan, patienceMs } = this.#options;
    const clients = { cluster: scratch.cluster, reader: scratch.connection.committedReader() };
    const parse = (slab: Slab, at: number): ForwardedEvent => JSON.parse(String(slab.value(at))) as ForwardedEvent;
    try {
      return { events: await readCommitted(clients, partitionsOf(topic, plan.partitions), parse, patienceMs) };
    } finally {
      clients.reader.close();
    }
  }

  async #catchUp(): Promise<void> {
    const ends = this.#sentAtMs.map(({ length }) => length);
    await this.until('the workers to catch up', () => {
      const failure = this.#traffic.find((traffic) => traffic.failure)?.failure;
      if (failure) throw new Error(`the broker did not take the drill's records: ${failure.message}`);
      return this.fleet.hasReached(ends);
    });
  }

  async #flow(): Promise<void> {
    await this.#sleep(LEAD_MS * (0.5 + Math.random()));
    await this.#catchUp();
  }

  #sleep(forMs: number): Promise<void> {
    return sleep(forMs, undefined, { signal: this.#options.scratch.signal });
  }

  async #watchCommits(): Promise<void> {
    const { scratch, topic, group } = this.#options;
    const seen = new Map<number, string>();
    while (!this.#closing) {
      const partitions = partitionsOf(topic, this.#sentAtMs.length);
      for (const { partition, offset, metadata } of await scratch.cluster
        .committed(group, partitions)
        .catch(() => [])) {
        if (offset < 0 || seen.get(partition) === `${offset} ${metadata}`) continue;
        seen.set(partition, `${offset} ${metadata}`);
        this.history.append({ type: 'commit', topic, partition, offset, metadata });
      }
      await sleep(100);
    }
  }
}
