import assert from 'node:assert/strict';
import { checkHistory, noFaults } from '../../src/drill/checker.js';
import { TOPIC } from './log.js';
import { Member } from './member.js';
import { SESSION_MS, type Incident } from './plan.js';
import { World } from './world.js';

const PATIENCE_MS = 25_000;
/** More tasks than this in one run is a busy loop. */
const MOST_STEPS = 2_000_000;

/** One seed's run: a group goes through its incidents, finishes the logs, stops, and is judged. */
export class Simulation {
  readonly world: World;
  readonly #members: Member[] = [];
  #incidentsLeft: number;
  #steps = 0;

  constructor(seed: number, trace?: (line: string) => void) {
    this.world = new World(seed, trace);
    this.#incidentsLeft = this.world.plan.incidents.length;
  }

  /** Throws what is wrong. */
  run(): void {
    const { plan, loop, logs, coordinator } = this.world;
    for (let i = 0; i < plan.members; i++) this.#join();
    if (plan.growsAtMs !== undefined) {
      coordinator.partitions--;
      loop.after(plan.growsAtMs, () => {
        coordinator.partitions++;
        coordinator.rebalance();
      });
    }
    for (const { atMs, kind, ambush } of plan.incidents)
      loop.after(atMs, () => (ambush ? this.#ambush(kind) : this.#befall(kind)));
    const atEnd = () => logs.every((log, index) => coordinator.commits.get(index)?.offset === log.endAt(Infinity));
    const living = () => this.#members.filter(({ alive }) => alive);

    this.#until('the incidents are over', () => this.#incidentsLeft === 0);
    this.#until('every commit is at its log end', atEnd);
    this.#until('every buffer is empty', () => living().every(({ kafka }) => kafka.store.count === 0));
    for (const member of living()) member.stop();
    this.#until('every member has stopped', () => living().length === 0);
    assert(atEnd(), 'a commit left its log end');
    this.#judge();
  }

  #until(what: string, condition: () => boolean): void {
    const { clock, loop } = this.world;
    const deadlineMs = clock.nowMs + PATIENCE_MS;
    let met = condition();
    const look = () => (met = condition()) || loop.after(20, look);
    if (!met) loop.after(20, look);
    while (!met) {
      clock.step();
      if (clock.nowMs < deadlineMs && ++this.#steps < MOST_STEPS) continue;
      for (const { alive, name, engine } of this.#members) if (alive) this.world.note('stuck', name, engine.snapshot());
      assert.fail(`gave up waiting until ${what}`);
    }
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
      hiccup: () => member.loop.block(forMs / 10),
      // Under "latest" a reset skips records by design, and the checker could not tell which.
      trim: () => plan.settings.offsetReset === 'earliest' && random.pick(world.logs).trim(random, clock.nowMs),
      crash: () => member.crash(),
      freeze: () => member.freeze(forMs),
      stall: () => member.loop.block(forMs),
      cut: () => [up, down].forEach((direction) => direction.block(forMs)),
      'late-replies': () => down.block(forMs),
      'coordinator-away': () => this.#members.forEach(({ kafka }) => kafka.group.up.block(forMs)),
    };
    befall[kind]();
    if (!this.#members.some(({ alive, stopping }) => alive && !stopping)) this.#join();
    this.#incidentsLeft--;
  }

  #judge(): void {
    const { plan, logs, coordinator, history, reached } = this.world;
    const latest = plan.settings.offsetReset === 'latest';
    const expected = logs.map(({ entries, start }, partition) => {
      const from = latest ? coordinator.firstOffsets.get(partition)! : start;
      const offsets = entries.filter(({ hidden, offset }) => !hidden && offset >= from).map(({ offset }) => offset);
      const first = history.find((each) => 'partition' in each && each.partition === partition);
      if (latest) assert.equal(first?.type, 'commit', 'a record started before "latest" was committed');
      return { topic: TOPIC, partition, offsets };
    });
    const faults = checkHistory(history, expected);
    // A replay cannot reach a key's latest record once that has been deleted.
    const deleted = (fault: string) => {
      const [, partition, offset] = /:(\d+)@\d+ ran last, after (\d+)$/.exec(fault) ?? [];
      return partition !== undefined && Number(offset) < logs[Number(partition)].start;
    };
    faults.reordered = faults.reordered.filter((fault) => !deleted(fault));
    if (faults.repeated.length > 0) reached.add('repeat');
    for (const { engine } of this.#members) if (engine.stats.get(TOPIC)?.finishedEarlier) reached.add('gap-map-used');
    const excused = plan.planned ? {} : { repeated: [], overlappingAcrossMembers: [] };
    assert.deepEqual({ ...faults, ...excused }, noFaults());
  }
}
