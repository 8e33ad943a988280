import { codecOf } from '../kafka/record-size.js';
import { figure } from '../observe/wording.js';

/** What a dead letter's own headers can take. */
const HEADER_BYTES = 2048;

/** Says which dead-letter topics would refuse a record that its source has taken. */
export function compareLimits(
  pairs: readonly { source: string; dead: string }[],
  topics: ReadonlyMap<string, Record<string, string | undefined>>,
  properties: Record<string, string>,
): string[] {
  const limitOf = (topic: string): number => Number(topics.get(topic)?.['max.message.bytes']);
  const isPlain = (topic: string): boolean => topics.get(topic)?.['compression.type'] === 'uncompressed';
  const largestFirst = pairs
    .filter(({ source }) => limitOf(source) > 0)
    .sort((a, b) => limitOf(b.source) - limitOf(a.source));
  const byDead = new Map(largestFirst.reverse().map(({ source, dead }) => [dead, source]));
  return [...byDead].flatMap(([dead, source]) => {
    const needed = limitOf(source) + HEADER_BYTES;
    const refused = `A large record of ${source} could not be dead-lettered, and its key would wait`;
    const sentences = [];
    if (limitOf(dead) < needed)
      sentences.push(
        `${refused}: it takes ${figure(limitOf(source))} bytes, and ${dead} ${figure(limitOf(dead))}. Set max.message.bytes=${needed} on ${dead}, which leaves room for the headers.`,
      );
    if (!isPlain(source) && isPlain(dead))
      sentences.push(`${refused}: ${dead} stores it uncompressed. Set compression.type=producer on it.`);
    else if (!isPlain(source) && codecOf(properties) === 'none')
      sentences.push(`${refused}: it may have fitted only compressed. Leave KAFKA_COMPRESSION_TYPE unset.`);
    return sentences;
  });
}
