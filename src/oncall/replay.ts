import { createLogUpdate } from 'log-update';
import { printable } from '../harness/terminal.js';
import { counted, figure } from '../observe/wording.js';
import { loadRouting } from './handler-routing.js';
import { placeName, type Place } from './places.js';
import { runPass } from './replay-pass.js';
import { planReplay, type ReplayRequest } from './replay-plan.js';
import type { Session } from './session.js';

const MOST_NAMED = 100;
/** Where stderr is no terminal, progress is a line this often. */
const LINE_INTERVAL_MS = 2000;
/** When nothing has ended for this long, the progress says why. */
const QUIET_MS = 5000;

/** `keylane dead-letters replay` */
export async function replay(session: Session, request: ReplayRequest, dryRun: boolean): Promise<number> {
  const { settings, out, signal } = session;
  const { passes, strays } = await planReplay(session, await loadRouting(settings), request);
  const records = passes.reduce((sum, pass) => sum + pass.records, 0);
  const earlier = passes.reduce((sum, pass) => sum + pass.earlier, 0);
  const superseded = passes.reduce((sum, { left }) => sum + left.superseded, 0);
  const unverified = passes.reduce((sum, { left }) => sum + left.unverified, 0);
  const filtered = passes.reduce((sum, { left }) => sum + left.filtered, 0);
  out.say(`${counted(records, 'dead letter')} ${dryRun ? 'would' : 'will'} be run by ${settings.handlerPath}.`);
  if (earlier > 0) out.say(`This replay has run ${figure(earlier)} more before. To run those again, add --restart.`);
  if (strays > 0) out.say(`It leaves out ${figure(strays)} more, of topics that this worker does not read.`);
  if (filtered > 0) out.say(`It leaves out ${figure(filtered)} more, which their route's filter drops.`);
  if (superseded > 0) out.say(`It leaves out ${figure(superseded)} more, whose keys have a newer version.`);
  if (unverified > 0)
    out.say(
      `It leaves out ${figure(unverified)} more, whose keys may have had a newer version that Kafka has deleted. To run those too, add --unverified.`,
    );

  const raced: Place[] = [];
  const failures: object[] = [];
  let [succeeded, failed] = [0, 0];
  const show = createLogUpdate(process.stderr, { showCursor: true });
  let last = { ended: 0, atMs: performance.now(), shownAtMs: performance.now() };
  for (const pass of dryRun ? [] : passes) {
    if (signal.aborted) break;
    await pass.begin();
    if (pass.records === 0) {
      await pass.end();
      continue;
    }
    succeeded += await runPass(session, pass, {
      failedAgain: ({ id, topic, partition, offset }, { name, message }) => {
        const failure = { id, topic, partition, offset, error: `${name}: ${message}`.slice(0, 1024) };
        if (++failed > MOST_NAMED) return;
        failures.push(failure);
        show.clear();
        if (!out.json) out.say(`Failed again: ${placeName(failure)}  ${failure.error}`);
      },
      progress: (inPass, member) => {
        const nowMs = performance.now();
        const ended = succeeded + inPass + failed;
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
    if (!signal.aborted) await pass.end();
    for (const place of (await pass.versions?.arrivedSince()) ?? []) raced.push(place);
  }
  show.clear();

  const interrupted = signal.aborted;
  const left = { earlier, filtered, superseded, unverified };
  out.result({ dryRun, records, ...left, succeeded, failed, interrupted, failures, raced });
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
