import { createLogUpdate } from 'log-update';
import { printable } from '../harness/terminal.js';
import { isSet } from '../harness/user-settings.js';
import { counted, figure } from '../observe/wording.js';
import { createLogger } from '../protocol/logger.js';
import { writeOutput } from '../protocol/output.js';
import { metricsOf } from '../runtime/host.js';
import { loadRouting } from './handler-routing.js';
import { placeName } from './places.js';
import type { PassHost } from './replay-pass.js';
import { planReplay, type ReplayRequest } from './replay-plan.js';
import { MOST_NAMED, runReplay, tally } from './replay-run.js';
import type { Session } from './session.js';

/** Where stderr is no terminal, progress is a line this often. */
const LINE_INTERVAL_MS = 2000;
/** When nothing has ended for this long, the progress says why. */
const QUIET_MS = 5000;

/** `keylane dead-letters replay` */
export async function replay(session: Session, request: ReplayRequest, dryRun: boolean): Promise<number> {
  const { env, settings, out } = session;
  const { passes, strays } = await planReplay(session, await loadRouting(settings), request);
  const { records, earlier, filtered, superseded, unverified } = tally(passes);
  out.say(`${counted(records, 'dead letter')} ${dryRun ? 'would' : 'will'} be run by ${settings.handlerPath}.`);
  if (earlier > 0) out.say(`This replay has run ${figure(earlier)} more before. To run those again, add --restart.`);
  if (strays > 0) out.say(`It leaves out ${figure(strays)} more, of topics that this worker does not read.`);
  if (filtered > 0) out.say(`It leaves out ${figure(filtered)} more, which their route's filter drops.`);
  if (superseded > 0) out.say(`It leaves out ${figure(superseded)} more, whose keys have a newer version.`);
  if (unverified > 0)
    out.say(
      `It leaves out ${figure(unverified)} more, whose keys may have had a newer version that Kafka has deleted. To run those too, add --unverified.`,
    );

  const write = (line: string): void => writeOutput(2, line);
  const log = createLogger(isSet(env, 'KEYLANE_LOG_LEVEL') ? settings.logLevel : 'fatal', {}, write);
  const hostOf: PassHost = (own) => ({ log, relay: write, metrics: metricsOf(own, log, false) });
  const show = createLogUpdate(process.stderr, { showCursor: true });
  let last = { ended: 0, atMs: performance.now(), shownAtMs: performance.now() };
  const result = await runReplay(session, passes, dryRun, hostOf, {
    failedAgain: (failure) => {
      show.clear();
      if (!out.json) out.say(`Failed again: ${placeName(failure)}  ${failure.error}`);
    },
    progress: (ended, failed, member) => {
      const nowMs = performance.now();
      if (ended > last.ended) last = { ...last, ended, atMs: nowMs };
      const why = nowMs - last.atMs >= QUIET_MS ? ` ${member.status().sentence}` : '';
      const line = printable(
        `${figure(ended)} of ${figure(records)} have ended, and ${figure(failed)} failed again.${why}`,
      );
      if (process.stderr.isTTY) return show(line);
      if (nowMs - last.shownAtMs < LINE_INTERVAL_MS) return;
      last.shownAtMs = nowMs;
      out.note(line);
    },
  });
  show.clear();

  const { succeeded, failed, interrupted, raced } = result;
  out.result(result);
  if (dryRun) return 0;
  out.say(`${figure(succeeded)} succeeded, and ${figure(failed)} failed again.`);
  if (failed > 0)
    out.say(
      'Each of those has a new dead letter, which a later replay runs. To see them: keylane dead-letters list --since 1h',
    );
  if (raced.length > 0)
    out.say(
      `The group ran a newer version of ${counted(raced.length, 'key')} meanwhile, which the replay may have overwritten: ${raced.slice(0, MOST_NAMED).map(placeName).join(', ')}. To run those again, take their partitions back there with keylane seek.`,
    );
  if (interrupted) out.say('Interrupted. The same command goes on from here.');
  return failed + unverified + raced.length > 0 || interrupted ? 1 : 0;
}
