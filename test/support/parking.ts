// What the tests of parking share, on top of scenario.ts.
import xxhash from 'xxhash-wasm';
import { decodeGapMap } from '../../src/core/group/gap-map.js';
import { wholeLogs } from '../../src/harness/checker.js';
import { until } from './scenario.js';

const { h64 } = await xxhash();

/** As docs/maintaining/formats.md specifies it, with none of the addon's code. */
export const hashOf = (key) => Number(h64(key) % 2n ** 48n);

/** Its buffer holds about a thousand small records, so that a key is parked soon. */
export const SMALL = { KEYLANE_BUFFER_BYTES: '1MiB', KEYLANE_RETRY_BACKOFF_MAX: '500ms' };

/** Every other record is of one of so many stuck keys. */
export const keyAt = (offset, stuckKeys) =>
  offset % 2 === 0 ? `stuck-${(offset / 2) % stuckKeys}` : `k${offset % 500}`;

export const produceMixed = (s, count, stuckKeys, from = 0) =>
  s.produce(count, { make: (i) => ({ partition: 0, key: keyAt(from + i, stuckKeys) }) });

/** Fails the stuck keys' records until the gate `heal` opens. */
export const sticking = ({ key }, _, { isOpen }) => {
  if (key.toString().startsWith('stuck') && !isOpen('heal')) throw new Error('its endpoint is down');
};

export const untilFinished = (s, count) =>
  until(`${count} records to finish`, () => s.events('finish').length >= count);

/** Keys that are known to fail are parked together. Otherwise the last few may fit the buffer, and stay unparked. */
export const untilRetried = (s, keys) =>
  until(`${keys} keys to be retried`, () => s.events('start', { attempt: 2 }).length >= keys);

/** Waits for a commit of the first partition that lists so many parked keys, and returns what it says. */
export const untilParked = (s, keys, holds = () => true) =>
  until(`a commit with ${keys} parked keys`, async () => {
    const [{ offset, metadata }] = await s.commits();
    const progress = decodeGapMap(offset, metadata);
    return progress.parked.length === keys && holds(progress) && { ...progress, offset, metadata };
  });

/** The checker's findings, with every commit of the first partition judged key by key. */
export async function mixedFaults(s, stuckKeys) {
  const [first, ...others] = wholeLogs(s.partitions, await s.ends());
  return s.faults([{ ...first, hashOf: (offset) => hashOf(keyAt(offset, stuckKeys)) }, ...others]);
}
