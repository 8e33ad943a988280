import type { PlacedRoute, Ports, Timers } from './common/index.js';
import { Failures } from './failure/index.js';
import { Intake, type IntakeListener } from './fetch/index.js';
import { DELAY_NOTE_BYTES, RATE_NOTE_BYTES, type Partition } from './group/index.js';
import { Dispatcher } from './lanes/index.js';
import { Parking } from './park/index.js';
import { ParkingAdapter } from './parking-adapter.js';
import type { RecordBuffer } from './records/index.js';
import { Scheduler } from './schedule/index.js';

/** What the routes of a member share. */
export interface RouteSurroundings {
  ports: Ports;
  timers: Timers;
  buffer: RecordBuffer;
  intakeListener: IntakeListener;
  fetchBytes: number;
  lossIsFatal: boolean;
  commitSoon: () => void;
}

/** One handler's own share of the buffer, lanes, slots and failures. So no route waits for another. */
export class Route {
  readonly settings: PlacedRoute;
  readonly intake: Intake;
  readonly dispatcher: Dispatcher;
  readonly failures: Failures;
  readonly scheduler: Scheduler;
  readonly parking: Parking;
  /** Written by Routes: its partitions, and those that are not paused. Each is a new list whenever it has changed. */
  active: readonly Partition[] = [];
  unpaused: readonly Partition[] = [];

  constructor(settings: PlacedRoute, surroundings: RouteSurroundings) {
    const { ports, timers, buffer, intakeListener, fetchBytes, lossIsFatal } = surroundings;
    this.settings = settings;
    this.intake = new Intake(settings, fetchBytes, ports, buffer, intakeListener);
    this.dispatcher = new Dispatcher(buffer, settings, timers, ports.kafka);
    this.failures = new Failures(settings, ports, timers, buffer, this.dispatcher);
    this.scheduler = new Scheduler(settings, ports, buffer, this.dispatcher, this.failures);
    const host = new ParkingAdapter(buffer, this.intake, intakeListener, this.dispatcher, this.failures);
    this.parking = new Parking({ route: settings, ports, buffer, host, lossIsFatal });
  }

  /** What its own fields leave of a commit's metadata. */
  mapBytes(metadataBytes: number): number {
    const { delayMs, sharedLimit } = this.settings;
    const ownBytes = (delayMs ? DELAY_NOTE_BYTES : 0) + (sharedLimit === undefined ? 0 : RATE_NOTE_BYTES);
    return Math.max(0, metadataBytes - ownBytes);
  }

  /** How many records could have started in the last tick, but for the rate limit. */
  get starved(): number {
    const { limits, queues, lanes } = this.dispatcher.placement;
    if (!limits?.outOfTokens || this.failures.inOutage || !queues.some(({ wantsLanes }) => wantsLanes)) return 0;
    const waiting = ({ tracker, readableEnd }: Partition): number =>
      tracker.edge < Math.min(tracker.next, tracker.barrier) ? tracker.backlog(readableEnd) - tracker.admitted : 0;
    const ready = Math.max(lanes.readyCount, Number(this.dispatcher.anyReady));
    return this.unpaused.reduce((sum, partition) => sum + waiting(partition), ready);
  }
}
