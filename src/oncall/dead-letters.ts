/** Finds a group's dead letters, and lists them. */
import { SettingsError, type Settings } from '../config/settings.js';
import { originOf, OriginalRecord, type Origin } from '../handler/dead-letter.js';
import { printable, printableBytes, printableJson } from '../harness/terminal.js';
import { isSet } from '../harness/user-settings.js';
import { readLog } from '../kafka/log-reader.js';
import { counted } from '../observe/wording.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { Slab } from '../protocol/slab.js';
import { loadRouting } from './handler-routing.js';
import { placeName } from './places.js';
import { contentOf, timeOf } from './record-view.js';
import { commandSettings, logOffsets, resolveTarget, type GroupAccess, type Session } from './session.js';

const MOST_KEY_BYTES = 80;

export interface Filter {
  error?: string;
  topic?: string;
  key?: string;
  /** By when the dead letter was written. */
  sinceMs?: number;
  untilMs?: number;
}

/** A part of a dead-letter topic's log. */
export interface Stretch extends TopicPartition {
  from: number;
  until: number;
}

/** Whether this is one of the group's dead letters that the filter takes. */
export function matches(filter: Filter, group: string, origin: Origin, slab: Slab, at: number): boolean {
  const { error, topic, key, sinceMs = -Infinity, untilMs = Infinity } = filter;
  if (origin.group !== group || (topic !== undefined && origin.topic !== topic)) return false;
  if (slab.timestamp(at) < sinceMs || slab.timestamp(at) >= untilMs) return false;
  if (key !== undefined && !slab.key(at)?.equals(Buffer.from(key))) return false;
  return error === undefined || origin.error.toLowerCase().includes(error.toLowerCase());
}

/** What the topic holds now, without what is older than the filter's start. */
export async function stretchesOf(session: GroupAccess, topic: string, { sinceMs }: Filter): Promise<Stretch[]> {
  const partitions = await resolveTarget(session, { topic, partition: undefined });
  const ends = await logOffsets(session, partitions, 'end');
  const starts = await logOffsets(session, partitions, sinceMs === undefined ? 'start' : new Date(sinceMs));
  return partitions.map((partition, i) => ({ ...partition, from: Math.min(starts[i], ends[i]), until: ends[i] }));
}

/** `keylane dead-letters list` */
export async function listDeadLetters(session: Session, filter: Filter, from: string | undefined): Promise<number> {
  const { admin, group, out, signal } = session;
  let [listed, foreign] = [0, 0];
  for (const topic of from === undefined ? await deadLetterTopicsOf(session) : [from]) {
    for (const stretch of await stretchesOf(session, topic, filter)) {
      for await (const { slab, places } of readLog(admin, stretch, stretch.from, stretch.until)) {
        const lines = places.flatMap((at) => {
          const origin = originOf(slab, at);
          if (origin?.group !== group) foreign++;
          return origin && matches(filter, group, origin, slab, at) ? lineOf(out.json, stretch, origin, slab, at) : [];
        });
        listed += lines.length;
        await out.stream(lines);
        if (signal.aborted) return 1;
      }
    }
  }
  const others = foreign > 0 ? ` Left out: ${counted(foreign, 'record')} of another group, or of none.` : '';
  out.note(`${counted(listed, 'dead letter')} of the group ${group}.${others}`);
  return 0;
}

function lineOf(json: boolean, { topic, partition }: TopicPartition, origin: Origin, slab: Slab, at: number): string {
  const key = slab.key(at);
  if (!json) {
    const shownKey = printableBytes(key && key.subarray(0, MOST_KEY_BYTES));
    const what = [
      timeOf(slab.timestamp(at)),
      placeName(origin),
      `key ${shownKey}`,
      counted(origin.attempts, 'attempt'),
    ];
    return printable([...what, origin.error].join('  '));
  }
  const { id, offset, timestamp, group, attempts, error } = origin;
  return printableJson({
    ...{ id, topic: origin.topic, partition: origin.partition, offset, timestamp, group, attempts, error },
    ...contentOf(key, slab.value(at), OriginalRecord.headerBlockOf(new OriginalRecord(slab, at))),
    deadLetter: { topic, partition, offset: slab.offset(at), timestamp: slab.timestamp(at) },
  });
}

/** Routes can name their own, so the handler is loaded if it is there. */
async function deadLetterTopicsOf({ env, settings, out }: Session): Promise<string[]> {
  const fallback = settings.deadLetterTopic;
  let topics = [fallback];
  try {
    if (isSet(env, 'KEYLANE_HANDLER'))
      topics = (await loadRouting(commandSettings(env, true))).routes.map(({ deadLetterTopic }) => deadLetterTopic);
  } catch (error) {
    if (fallback === undefined) throw error;
    out.note(`Only ${fallback} is listed, because the routes are not known: ${(error as Error).message}`);
  }
  const named = [...new Set(topics.flatMap((topic) => topic ?? []))];
  if (named.length > 0) return named;
  throw new SettingsError([noTopic(settings)]);
}

export function noTopic({ spell, spelling }: Settings): string {
  const from = spelling === 'option' ? 'the filter from' : '--from';
  return `there is no dead-letter topic: set ${spell('deadLetterTopic')}, or name one with ${from}`;
}
