import { inspect, types } from 'node:util';
import { moment, topic as topicName } from '../config/values.js';
import type { ReplayRequest } from '../oncall/replay-plan.js';
import { requestOf, typedTime, type TypedTime } from '../oncall/replay-request.js';
import { isObject } from '../protocol/is-object.js';
import type { ReplayFilters } from './types.js';

const KINDS: Record<keyof ReplayFilters, 'string' | 'topic' | 'time' | 'boolean'> = {
  ...{ error: 'string', topic: 'topic', key: 'string', since: 'time', until: 'time', from: 'topic' },
  ...{ dryRun: 'boolean', restart: 'boolean', unverified: 'boolean' },
} as const;

/** A filter that was passed over would run dead letters that nobody meant, so all that is not understood is refused. */
export function readFilters(given: unknown): { request: ReplayRequest; dryRun: boolean } {
  if (!isObject(given))
    throw new TypeError(`replayDeadLetters() takes filters, such as { since: '2h' }, not ${inspect(given)}`);
  for (const [name, value] of Object.entries(given)) {
    if (!Object.hasOwn(KINDS, name))
      throw new TypeError(`${name} is not a filter of replayDeadLetters(): it takes ${Object.keys(KINDS).join(', ')}`);
    const kind = KINDS[name as keyof ReplayFilters];
    if (value === undefined || kind === 'time') continue;
    if (kind === 'topic' ? !topicName.safeParse(value).success : typeof value !== kind)
      throw new TypeError(`${name}: ${inspect(value)} is not a ${kind === 'topic' ? 'topic name' : kind}`);
  }
  const filters: ReplayFilters = given;
  const [since, until] = [timeOf('since', filters.since), timeOf('until', filters.until)];
  if (since && until && since.ms >= until.ms) throw new RangeError('since must come before until');
  return { request: requestOf({ ...filters, since, until }), dryRun: filters.dryRun === true };
}

function timeOf(name: string, value: unknown): TypedTime | undefined {
  if (value === undefined) return undefined;
  const text = types.isDate(value) ? value.toJSON() : value;
  if (typeof text !== 'string') throw new TypeError(`${name}: ${inspect(value)} is not a time: write a Date, or '2h'`);
  const result = moment(Date.now()).safeParse(text.trim());
  if (result.success) return typedTime(text, result.data);
  throw new TypeError(`${name}: ${inspect(value)} ${result.error.issues[0].message}`);
}
