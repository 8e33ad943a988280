import { nameOf } from '../core/common/index.js';
import { isUnowned, readGroup, refuseUnknown } from './group-state.js';
import { explainSilence, give, type Fate } from './orders.js';
import { placeName, type Place } from './places.js';
import { logOffsets, resolveTarget, type Session } from './session.js';

/** `keylane skip` */
export async function skip(session: Session, place: Place, discard: boolean, timeoutMs: number): Promise<number> {
  const { group, out } = session;
  const name = placeName(place);
  const [partition] = await resolveTarget(session, place);
  const state = await readGroup(session, group);
  refuseUnknown(session, state);
  const [end] = await logOffsets(session, [partition], 'end');
  const committed = state.commits.get(nameOf(place))?.offset ?? 0;
  const report = (outcome: string, sentence: string, status: number, member: string | null = null): number => {
    if (status === 0) out.say(sentence);
    else out.note(sentence);
    out.result({ ...place, outcome, discarded: discard && outcome === 'done', member });
    return status;
  };
  if (place.offset >= end) return report('not_stuck', `${name} is not stuck: the log ends at ${end}.`, 1);
  if (place.offset < committed) return report('finished', `${name} is not stuck: it has finished.`, 1);
  if (isUnowned(state, partition)) {
    const remedy =
      'Only its owner can know that a record is stuck, so start a worker; or move the group with keylane seek';
    return report('no_owner', `No member of ${group} owns ${nameOf(place)}. ${remedy}`, 1);
  }

  const fate = discard ? 'is dropped, and kept nowhere' : 'goes to the dead-letter topic';
  out.say(`Skipping 1 record: if ${name} is stuck, it ${fate}.`);
  const [given] = await give(session, 'skip', [{ partition, command: { offset: place.offset, discard } }], timeoutMs);
  const outcome = given.answer?.outcome ?? (given.state === 'taken' ? 'unknown' : 'expired');
  return report(outcome, ...explain(given, name, discard), given.answer?.member);
}

function explain(fate: Fate, name: string, discard: boolean): [sentence: string, status: number] {
  const { answer, takenBy } = fate;
  switch (answer?.outcome) {
    case 'done':
      return [
        `${name} was ${discard ? 'discarded' : 'dead-lettered'} by ${answer.member}. That is committed, and its key goes on.`,
        0,
      ];
    case 'finished':
      return takenBy !== undefined && takenBy !== answer.member
        ? [
            `${name} has finished. Its partition moved meanwhile, so the log of ${takenBy} says whether by this skip.`,
            0,
          ]
        : [`${name} is not stuck: it has finished.`, 1];
    case 'not_stuck':
      if (fate.wasPaused)
        return [
          `${name} has not failed on its present owner, where it is paused. Let it run with keylane resume, and skip it then.`,
          1,
        ];
      return [`${name} is not stuck: it has not failed, and does not hang. To see which record is: keylane status`, 1];
    case 'no_dead_letter_topic':
      return [
        `Its worker has no dead-letter topic for ${name}, so nothing was done. To drop the record, add --discard.`,
        2,
      ];
    case 'still_running':
      return [
        `${name} was not skipped: its call, or the writing of its dead letter, has not ended. Try again, or restart ${answer.member}.`,
        1,
      ];
    case 'still_writing':
      return [
        `The dead letter of ${name} has not been accepted, and its worker goes on trying. To see why: keylane check. To drop the record, add --discard.`,
        1,
      ];
    default:
      return [`The skip of ${name}: ${explainSilence(fate)}`, 1];
  }
}
