import { usableCores } from '../config/cores.js';
import type { Env } from '../config/environment.js';
import { SettingsError } from '../config/settings.js';
import { BROKER_SESSION_MS } from '../config/timeouts.js';
import { withScratch, type Scratch } from '../harness/scratch.js';
import { isSet, overriding, readUserSettings, scratchEnv, withOwnAuth } from '../harness/user-settings.js';
import { measure, sum } from './measure.js';
import { checkOwnHandler } from './own-handler.js';
import { describeSetting, describeTrials, envOf } from './report.js';
import { search, trialOf, type Setting, type Trial } from './search.js';
import { sampleWorker } from './trial.js';
import { millis, whole } from './verdict.js';
import { ownWorkload, SYNTHETIC_HANDLER, syntheticWorkload, type SyntheticFlags, type Workload } from './workload.js';

const NO_CLUSTER =
  'KAFKA_BOOTSTRAP_SERVERS is not set: name any Kafka on which the tuner may make a scratch topic. ' +
  "A local one will do (in a clone of Keylane: npm run kafka -- start); the demo's embedded broker is too small to hold a backlog";

/** The flags, as commander names them. Durations are in milliseconds, sizes in bytes. */
export interface TuneFlags extends SyntheticFlags {
  runMyHandler?: boolean;
  trialTime: number;
  maxThreads?: number;
  maxConcurrency: number;
  maxBuffer: number;
  prefix: string;
}

/** The life of `keylane tune`. Resolves to its exit status. */
export async function runTune(flags: TuneFlags, givenEnv: Env): Promise<number> {
  const userEnv = withOwnAuth(givenEnv);
  const own = flags.runMyHandler === true;
  if (!own && !isSet(userEnv, 'KAFKA_BOOTSTRAP_SERVERS')) throw new SettingsError([NO_CLUSTER]);
  const settings = readUserSettings(userEnv, own ? undefined : SYNTHETIC_HANDLER);
  if (own && !settings.topics) throw new SettingsError(['KEYLANE_TOPICS is not set: name the topics to tune on']);
  const say = (line: string): void => console.error(line);
  for (const warning of settings.warnings) say(`Warning: ${warning}`);
  const { latency, cpu, keys, skew, recordSize } = flags;
  say(
    own
      ? `Running ${settings.handlerPath} on ${settings.topics?.join(', ')}, from the start in every trial. Its side effects are real.`
      : `A synthetic workload: ${millis(latency)} of waiting and ${millis(cpu)} of CPU for each record of ${whole(recordSize)} bytes, ` +
          `${whole(keys)} keys${skew > 0 ? `, one with ${Number((100 * skew).toPrecision(3))}% of the records` : ''}. For your own handler, see --run-my-handler.`,
  );

  const cores = usableCores();
  const most = { threads: flags.maxThreads ?? cores, concurrency: flags.maxConcurrency, bufferBytes: flags.maxBuffer };
  const sessionMs = settings.timeouts.sessionMs ?? BROKER_SESSION_MS;
  return withScratch({ settings, prefix: flags.prefix, sessionMs, say }, async (scratch) => {
    if (own) await checkOwnHandler(scratch, userEnv);
    const workload = await (own ? ownWorkload(scratch, settings) : syntheticWorkload(scratch, settings, flags));
    const runner = new TrialRunner(scratch, workload, userEnv, flags.trialTime);
    const trials = await search(most, (setting) => runner.run(setting));
    if (trials.length === 0)
      throw new Error(`the backlog ran out before anything could be measured. ${workload.remedy}`);
    if (runner.unmeasured > 0)
      say(
        `Warning: the backlog was too short to measure ${runner.unmeasured} of the settings, which may be faster. ${workload.remedy}`,
      );
    console.log(describeTrials(trials, cores));
    return 0;
  });
}

class TrialRunner {
  unmeasured = 0;
  readonly #scratch: Scratch;
  readonly #workload: Workload;
  readonly #env: Env;
  readonly #trialMs: number;
  #runs = 0;

  constructor(scratch: Scratch, workload: Workload, env: Env, trialMs: number) {
    this.#scratch = scratch;
    this.#workload = workload;
    this.#env = env;
    this.#trialMs = trialMs;
  }

  /** When the backlog runs out and can grow, it does, and the trial is run again. */
  async run(setting: Setting): Promise<Trial | undefined> {
    const { say, signal } = this.#scratch;
    const workload = this.#workload;
    const warmUpMs = this.#trialMs / 2;
    const totalMs = warmUpMs + this.#trialMs;
    const group = this.#scratch.group(String(++this.#runs));
    say(`[${this.#runs}] ${describeSetting(setting)}`);
    const env = overriding(this.#env, { ...scratchEnv(group), ...workload.env, ...envOf(setting) });
    const samples = await sampleWorker(env, setting.concurrency, totalMs, signal);
    const measurement = measure(samples, setting.concurrency, warmUpMs);

    if (!measurement || measurement.short) {
      const last = samples[samples.length - 1];
      const lastedMs = Math.max(200, last.atMs - samples[0].atMs);
      say(`    the backlog of ${whole(last.finished + sum(last.backlogs))} records ran out`);
      if (await workload.grow((2 * last.finished * totalMs) / lastedMs)) return this.run(setting);
    }
    if (!measurement) {
      this.unmeasured++;
      return undefined;
    }
    if (measurement.perSecond <= 0)
      throw new Error(
        `no record finished in a trial of ${millis(this.#trialMs)}: raise --trial-time to many times what the handler takes`,
      );
    say(`    ${whole(measurement.perSecond)} records a second, handler mean ${millis(measurement.meanMs)}`);
    return trialOf(setting, measurement, workload.hotShare);
  }
}
