import type { FromThread } from '../src/protocol/messages.js';

const INTERVAL_MS = 1000;

/** A thread's `process.env` is a copy, which dates never read. Returns a function that checks at once. */
export function watchTimeZone(post: (message: FromThread) => void): () => void {
  let known = process.env.TZ;
  const check = (): void => {
    const zone = process.env.TZ;
    if (zone !== undefined && zone !== known) post({ type: 'time-zone', zone: (known = zone) });
  };
  setInterval(check, INTERVAL_MS);
  return check;
}
