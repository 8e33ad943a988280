/** Partitions and records as they are typed, or pasted from a status. */
import { topic as topicName } from '../config/values.js';
import type { TopicPartition } from '../protocol/messages.js';

export interface Target {
  topic: string;
  /** Undefined for the whole topic. */
  partition: number | undefined;
}

export interface Place extends TopicPartition {
  offset: number;
}

const MOST_PARTITION = 2 ** 31 - 1;

export const placeName = ({ topic, partition, offset }: Place): string => `${topic}:${partition}:${offset}`;

/** With or without separators of thousands. */
export function readOffset(text: string): number | undefined {
  const offset = /^(\d+|\d{1,3}([,_]\d{3})+)$/.test(text) ? Number(text.replace(/\D/g, '')) : NaN;
  return Number.isSafeInteger(offset) ? offset : undefined;
}

function read(typed: string): [topic: string, ...numbers: number[]] | undefined {
  const [topic, ...rest] = typed.replace(/^[\s'"`]+|[\s'"`]+$/g, '').split(/\s*[:@]\s*/);
  const numbers = rest.flatMap((text) => readOffset(text) ?? []);
  const valid = topicName.safeParse(topic).success && numbers.length === rest.length;
  return valid && (numbers.at(0) ?? 0) <= MOST_PARTITION ? [topic, ...numbers] : undefined;
}

export function readTarget(typed: string): Target | Error {
  const parts = read(typed);
  if (!parts || parts.length > 2) return new Error('Write TOPIC or TOPIC:PARTITION, like orders:3.');
  return { topic: parts[0], partition: parts[1] };
}

export function readPlace(typed: string): Place | Error {
  const parts = read(typed);
  if (parts?.length !== 3) return new Error('Write TOPIC:PARTITION:OFFSET, like orders:3:1042.');
  return { topic: parts[0], partition: parts[1], offset: parts[2] };
}
