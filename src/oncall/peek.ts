import { nameOf } from '../core/common/index.js';
import { printableBytes } from '../harness/terminal.js';
import { readLog } from '../kafka/log-reader.js';
import { counted } from '../observe/wording.js';
import { decodeHeaders } from '../protocol/headers.js';
import { placeName, type Place } from './places.js';
import { contentOf, timeOf } from './record-view.js';
import { logOffsets, resolveTarget, type Session } from './session.js';

const MOST_SHOWN_BYTES = 16_384;

/** `keylane peek` */
export async function peek(session: Session, place: Place): Promise<number> {
  const { admin, out } = session;
  const { offset } = place;
  const partitions = await resolveTarget(session, place);
  const [[start], [end]] = await Promise.all([
    logOffsets(session, partitions, 'start'),
    logOffsets(session, partitions, 'end'),
  ]);
  if (offset < start || offset >= end) {
    const holds = start === end ? 'is empty' : `holds offsets ${start} to ${end - 1}`;
    throw new Error(`there is no record at ${placeName(place)}: ${nameOf(place)} ${holds}`);
  }
  for await (const { slab, places } of readLog(admin, place, offset, offset + 1)) {
    const at = places.at(0);
    if (at === undefined) continue;
    const [key, value, headers] = [slab.key(at), slab.value(at), slab.headerBlock(at)];
    out.result({ ...place, timestamp: slab.timestamp(at), ...contentOf(key, value, headers) });
    if (out.json) return 0;
    out.say(`${placeName(place)}, of ${timeOf(slab.timestamp(at))}`);
    out.say(`Key: ${shown(key)}`);
    for (const header of decodeHeaders(headers)) out.say(`Header ${header.key}: ${shown(header.value)}`);
    out.say(
      value === null ? 'Value: none, so it is a tombstone' : `Value, ${counted(value.length, 'byte')}: ${shown(value)}`,
    );
    return 0;
  }
  throw new Error(
    `there is no record at ${placeName(place)}: it was compacted away, or is a transaction's marker or an aborted one's`,
  );
}

function shown(bytes: Buffer | null): string {
  if (bytes === null || bytes.length <= MOST_SHOWN_BYTES) return printableBytes(bytes);
  // Not in the middle of a character.
  let end = MOST_SHOWN_BYTES;
  while (end > MOST_SHOWN_BYTES - 3 && bytes[end] >> 6 === 2) end--;
  return `${printableBytes(bytes.subarray(0, end))}… (--json has all of it)`;
}
