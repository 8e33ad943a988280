import assert from 'node:assert/strict';
import { DEFAULT_METADATA_BYTES } from '../../src/core/group/gap-map.js';
import { checkHistory, noFaults } from '../../src/harness/checker.js';
import type { Entry } from './log.js';
import { Member } from './member.js';
import { SESSION_MS, type Incident, type planOf } from './plan.js';
import { judgeEvents } from './transactions.js';
import { keyOf, World } from './world.js';

const PATIENCE_MS = 40_000;
/** For each time that a record has ended a process. */
const FATALITY_MS = 20_000;
/** Several such records, in several members, get in each other's way. */
const CRASHES_EACH = 12;
/** More tasks than this in one run is a busy loop. */
const MOST_STEPS = 2_000_000;

/** One seed's run: a group goes through its incidents, finishes the logs, stops, and is judged. */
export class Simulation {
  readonly world: World;
  readonly #members: Member[] = [];
  /** Members whose static id another has taken. Under the classic protocols they overlap with it until they hear. */
  readonly #fenced: string[] = [];
  #incidentsLeft: number;
  #steps = 0;
  #fatalities = 0;
  #beforeCalm = 0;

  constructor(seed: number, trace?: (line: string) => void, planner?: typeof planOf) {
    this.world = new World(seed, trace, planner);
    this.world.killedBy = (member) => {
      member.crash();
      this.#fatalities++;
      this.#join();
    };
    this.#incidentsLeft = this.world.plan.incidents.length;
  }

  /** Throws what is wrong. */
  run(): void {
    const { plan, loop, logs, coordinator } = this.world;
    for (let i = 0; i < plan.members; i++) this.#join();
    if (plan.growsAtMs !== undefined) {
      coordinator.partitions--;
      loop.after(plan.growsAtMs, () => {
        if (coordinator.commits.size > 0) this.world.addedPartition = coordinator.partitions;
        coordinator.partitions++;
        coordinator.rebalance();
      });
    }
    for (const { atMs, kind, ambush } of plan.incidents)
      loop.after(atMs, () => (ambush ? this.#ambush(kind) : this.#befall(kind)));
    // A commit for records that were truncated or deleted can stand at the new end by chance.
    const atEnd = () =>
      logs.every((log, index) => {
        const { offset, leaderEpoch = -1 } = coordinator.commits.get(index) ?? {};
        const end = log.endAt(Infinity);
        if (this.world.strayNow.has(index)) return false;
        return offset === end && (end === log.start || leaderEpoch >= log.epochOf(end - 1));
      });
    const hasWholeLimit = ({ engine }: Member) => {
      const { metadataBytes, partitions } = engine.snapshot();
      return metadataBytes === DEFAULT_METADATA_BYTES || partitions.length === 0;
    };
    const living = () => this.#members.filter(({ alive }) => alive);

    this.#until('the incidents are over', () => this.#incidentsLeft === 0 && !this.world.control.busy);
    if (plan.steered && this.world.control.reports) this.#raceReport();
    // After a truncation, a commit can stand at the new end while its member is still beyond it.
    // A seek that has begun goes on after its command has expired, and its partition is not active meanwhile.
    const isAtEnd = ({ engine }: Member) =>
      engine
        .snapshot()
        .partitions.every(
          ({ partition, state, commitPoint = 0 }) =>
            state === 'active' && commitPoint <= logs[partition].endAt(Infinity),
        );
    this.#until('every commit is at its log end', () => atEnd() && living().every(isAtEnd));
    if (plan.metadataBytes >= DEFAULT_METADATA_BYTES) {
      this.#until('gap maps have their full length again', () => living().every(hasWholeLimit));
    }
    this.#until('every buffer is empty', () => living().every(({ kafka }) => kafka.store.count === 0));
    for (const member of living()) member.stop();
    this.#until('every member has stopped', () => living().length === 0);
    assert(atEnd(), 'a commit left its log end');
    this.#judge();
  }

  /** Most faults are over before the first report is due, so one is made to meet a command. */
  #raceReport(): void {
    const { control, clock, random } = this.world;
    const untilMs = clock.nowMs + 4000;
    let sprung = false;
    control.ambush = () => {
      sprung = true;
      const kinds: Incident[] = [random.pick(['command-pause', 'command-pause', 'command-seek'])];
      if (random.chance(0.3)) kinds.push('join');
      this.#incidentsLeft += kinds.length;
      for (const kind of kinds) this.#befall(kind);
    };
    this.#until('a report is late', () => sprung || (control.ambush !== undefined && clock.nowMs > untilMs));
    control.ambush = undefined;
    this.#until('its command is over', () => this.#incidentsLeft === 0 && !control.busy);
  }

  #until(what: string, condition: () => boolean): void {
    const { clock, loop, logs } = this.world;
    const appendsEndMs = logs.map(({ entries }) => entries.at(-1)?.appendedAtMs ?? 0);
    const deadlineMs = Math.max(clock.nowMs, ...appendsEndMs) + PATIENCE_MS;
    let met = condition();
    const look = () => (met = condition()) || loop.after(20, look);
    if (!met) loop.after(20, look);
    while (!met) {
      clock.step();
      assert(this.#fatalities <= this.#mostFatalities, 'a record keeps ending the process');
      if (clock.nowMs < deadlineMs + this.#fatalities * FATALITY_MS && ++this.#steps < MOST_STEPS) continue;
      for (const { alive, name, engine } of this.#members) if (alive) this.world.note('stuck', name, engine.snapshot());
      assert.fail(`gave up waiting until ${what}`);
    }
  }

  /** While faults last, its attempts may never be committed. */
  get #mostFatalities(): number {
    const { calm, logs } = this.world;
    if (!calm) this.#beforeCalm = this.#fatalities;
    if (this.#fatalities === this.#beforeCalm) return Infinity;
    const fatal = logs.flatMap(({ entries }) => entries.filter(({ poison }) => poison === 'fatal'));
    return this.#beforeCalm + CRASHES_EACH * (fatal.length + 1);
  }

  #join(): void {
    this.#members.push(new Member(this.world, `m${this.#members.length}`));
  }

  #ambush(kind: Incident): void {
    const { ambushes, loop, random } = this.world;
    const spring = (victim?: string) => loop.after(random.pick([0, 1, 10]), () => this.#befall(kind, victim));
    ambushes.push(spring);
    loop.after(SESSION_MS / 2, () => ambushes.includes(spring) && ambushes.splice(ambushes.indexOf(spring), 1)[0](''));
  }

  #befall(kind: Incident, victim?: string): void {
    const { world } = this;
    const { random, clock, plan, loop } = world;
    const earliest = plan.settings.offsetReset === 'earliest';
    const log = random.pick(world.logs);
    const living = this.#members.filter(({ alive }) => alive);
    const member = living.find(({ name }) => name === victim) ?? random.pick(living);
    const { up, down } = member.kafka.group;
    const forMs = random.between(0.1, 2.5) * SESSION_MS;
    world.note(kind === 'outage' || kind === 'rebalance' ? `cause:${kind}` : kind, member.name, { forMs });
    const befall: Record<Incident, () => void> = {
      join: () => this.#join(),
      stop: () => member.stop(),
      restart: () => {
        member.stop();
        this.#incidentsLeft++;
        loop.after(forMs / 5, () => this.#befall('join'));
      },
      rebalance: () => world.coordinator.rebalance(),
      outage: () => (world.outageUntilMs = clock.nowMs + forMs / 2),
      'thread-death': () => member.threads.die(random.int(0, plan.settings.threads - 1), 'ThreadDied'),
      pause: () => {
        const partition = random.int(0, plan.partitions - 1);
        this.#incidentsLeft++;
        member.setPaused(partition, true);
        loop.after(forMs, () => {
          member.setPaused(partition, false);
          this.#incidentsLeft--;
        });
      },
      'command-pause': () => {
        const partition = random.int(0, plan.partitions - 1);
        const resume = () => {
          if (!world.control.isPaused(partition) && !world.control.busy) return this.#incidentsLeft--;
          if (world.control.isPaused(partition)) world.control.give(partition, { verb: 'resume' });
          loop.after(100, resume);
        };
        if (!world.control.give(partition, { verb: 'pause' })) return;
        this.#incidentsLeft++;
        loop.after(1000 + forMs, resume);
      },
      // It waits for a record to fail, as a person would.
      'command-skip': () => this.#skipSomething(40),
      'command-seek': () => {
        const partition = random.int(0, plan.partitions - 1);
        // A seek passes over records by design, unless it goes back.
        const offset = random.int(0, world.coordinator.commits.get(partition)?.offset ?? 0);
        const seeks = earliest && !plan.incidents.some(({ kind }) => /trim|truncation|recreation/.test(kind));
        if (!seeks || !world.control.give(partition, { verb: 'seek', offset })) return;
        world.rewound.add(partition);
      },
      reload: () => member.threads.reload(random.int(0, plan.settings.threads - 1)),
      hiccup: () => member.loop.block(forMs / 10),
      trim: () => log.trim(clock.nowMs),
      'leader-change': () => {
        log.awayUntilMs = clock.nowMs + random.pick([0, forMs]);
        log.elect(clock.nowMs);
      },
      truncation: () => log.truncate(clock.nowMs),
      // Kafka deletes a topic's commits with it, so under "latest" a group whose members are all new begins again.
      recreation: () => earliest && this.#recreate(random.pick([0, 20, forMs])),
      'duplicate-id': () => {
        if (!plan.static || plan.protocol === 'consumer' || member.kafka.group.identity.memberId === '') return;
        this.#fenced.push(member.name);
        world.coordinator.fence(member.kafka.group.identity.memberId);
        this.#join();
      },
      crash: () => member.crash(),
      freeze: () => member.freeze(forMs),
      stall: () => member.loop.block(forMs),
      cut: () => [up, down].forEach((direction) => direction.block(forMs)),
      'late-replies': () => down.block(forMs),
      'coordinator-away': () => this.#members.forEach(({ kafka }) => kafka.group.up.block(forMs)),
    };
    befall[kind]();
    const stays = ({ alive, stopping, name }: Member) => alive && !stopping && !this.#fenced.includes(name);
    if (!this.#members.some(stays)) this.#join();
    this.#incidentsLeft--;
  }

  #skipSomething(tries: number): void {
    const { world } = this;
    const all = this.#members.flatMap(({ alive, engine }) => (alive ? engine.snapshot().partitions : []));
    const { partition, blocker } = all.find(({ blocker }) => blocker && blocker.failures > 0) ?? {};
    if (blocker)
      world.control.give(partition!, { verb: 'skip', offset: blocker.offset, discard: world.random.chance(0.5) });
    if (blocker || tries === 0) return;
    this.#incidentsLeft++;
    world.loop.after(25, () => {
      this.#skipSomething(tries - 1);
      this.#incidentsLeft--;
    });
  }

  #recreate(afterMs: number): void {
    const { world } = this;
    if (world.topicId === undefined) return;
    world.topicId = undefined;
    world.coordinator.commits.clear();
    world.transactions.forgetOffsets();
    this.#incidentsLeft++;
    world.loop.after(afterMs, () => {
      world.topicId = `made at ${world.clock.nowMs}`;
      for (const log of world.logs) log.recreate(world.clock.nowMs);
      if (world.random.chance(0.5)) world.coordinator.rebalance();
      this.#incidentsLeft--;
    });
  }

  #judge(): void {
    const { plan, logs, coordinator, history, reached, strayCommits } = this.world;
    const latest = plan.settings.offsetReset === 'latest';
    const expected = logs.map(({ entries, start }, partition) => {
      // Commits that have been refused their metadata cannot say where the group began.
      const added = partition === this.world.addedPartition && !reached.has('commit:metadata_too_large');
      if (latest && added) reached.add('latest:added');
      if (latest && logs[partition].trimmed) reached.add('latest:trimmed');
      const from = latest && !added ? Math.max(start, coordinator.firstOffsets.get(partition)!) : start;
      const offsets = entries.filter(({ hidden, offset }) => !hidden && offset >= from).map(({ serial }) => serial);
      const hashes = new Map(entries.map(({ serial, hash }) => [serial, hash]));
      const first = history.find((each) => 'partition' in each && each.partition === partition);
      if (latest && logs[partition].rewrites === 0)
        assert.equal(first?.type, 'commit', 'a record started before "latest" was committed');
      return {
        topic: this.world.routeOf(partition).name,
        partition,
        offsets,
        hashOf: (serial: number) => hashes.get(serial)!,
      };
    });
    const faults = checkHistory(history, expected);
    // A replay cannot reach a key's latest record once that has been deleted.
    const deleted = (fault: string) => {
      const [, partition, serial] = /:(\d+)@\d+ ran last, after (\d+)$/.exec(fault) ?? [];
      const log = logs.at(Number(partition));
      return serial && !log!.entries.some((entry) => entry.serial === Number(serial) && entry.offset >= log!.start);
    };
    const afterStrayCommit = (fault: string) => strayCommits.has(Number(/:(\d+)@/.exec(fault)![1]));
    faults.reordered = faults.reordered.filter((fault) => !deleted(fault) && !afterStrayCommit(fault));
    faults.lost = faults.lost.filter((fault) => !afterStrayCommit(fault));
    faults.staleStarts = faults.staleStarts.filter(
      (fault) => !this.#fenced.some((name) => fault.includes(` in ${name},`)),
    );
    const rewound = (fault: string) => this.world.rewound.has(Number(/:(\d+)@/.exec(fault)![1]));
    faults.repeated = faults.repeated.filter((fault) => !rewound(fault) && !this.#isParkedDeadLetter(fault));
    faults.backwardCommits = faults.backwardCommits.filter((fault) => !rewound(fault.replace(' ', '@')));
    if (faults.repeated.length > 0) reached.add('repeat');
    for (const { finishedEarlier, superseded, filtered } of this.#members.flatMap(({ engine }) => [
      ...engine.stats.values(),
    ])) {
      if (finishedEarlier) reached.add('gap-map-used');
      if (filtered) reached.add('filtered');
      if (superseded) reached.add('superseded');
    }
    const excused = plan.planned ? {} : { repeated: [], overlappingAcrossMembers: [] };
    assert.deepEqual({ ...faults, ...excused }, noFaults());
    if (plan.exactlyOnce) {
      const due = expected.map(({ partition, offsets }) =>
        logs[partition].entries.filter(({ serial }) => offsets.includes(serial)),
      );
      assert.deepEqual(judgeEvents(this.world, due), []);
    }
    if (!plan.planned) return;
    this.#judgeLastValues();
    this.#judgeRates();
  }

  /** Under `last`, a dead letter can be newer than an unfinished record of its key. A parked key's entry cannot say so. */
  #isParkedDeadLetter(fault: string): boolean {
    const { world } = this;
    const [partition, serial] = /:(\d+)@(\d+)/.exec(fault)!.slice(1).map(Number);
    const entry = world.logs[partition].entries.find((each) => each.serial === serial)!;
    const parks = world.reached.has('keys-parked') && world.routeOf(partition).batch?.keep === 'last';
    return parks && world.deadLettered.has(entry);
  }

  /** Under `last`, each key ends with its newest record that is no dead letter. */
  #judgeLastValues(): void {
    const { logs, lastApplied, deadLettered } = this.world;
    for (const [key, applied] of lastApplied) {
      const { entries } = logs[applied.partition];
      const counts = (entry: Entry) => !entry.hidden && (entry === applied || !deadLettered.has(entry));
      const newest = entries.findLast((entry) => keyOf(entry) === key && counts(entry));
      assert.equal(applied.offset, newest?.offset, 'a key ended with an old record');
    }
  }

  /** A member may be ahead by its bucket, and by the calls that a blocked thread starts late. */
  #judgeRates(): void {
    const { plan, startsMs } = this.world;
    plan.routes.forEach(({ rateLimit, sharedLimit }, route) => {
      if (!rateLimit) return;
      const bucket = 1 + rateLimit / 20;
      const ahead = (sharedLimit === undefined ? [plan.routes[route]] : plan.routes)
        .map(({ concurrency, batch }) => bucket + concurrency * Math.min(bucket, batch?.records ?? 1))
        .reduce((a, b) => a + b);
      // Under KIP-848 no event tells a member of a new partition, so it keeps its old share until it next counts them.
      const oldShare =
        plan.growsAtMs !== undefined && plan.protocol === 'consumer' ? (2 * rateLimit) / plan.partitions : 0;
      const slack = oldShare + this.#members.length * ahead;
      let level = 0;
      startsMs[route].forEach((atMs, i, all) => {
        level = 1 + Math.max(0, level - ((atMs - (all[i - 1] ?? atMs)) * rateLimit) / 1000);
        assert(level <= slack, `the group was ${level} records ahead of its rate limit`);
      });
    });
  }
}
