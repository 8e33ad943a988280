/** A quarter of the 1 MB that a broker takes by default, in case it has been given less. */
const MOST_BYTES = 256 * 1024;
/** The numbers and lengths in a stored commit, and the framing of its record. */
const OVERHEAD_BYTES = 64;

/**
 * Splits commits into requests that fit. The broker stores a request as one batch, with the names of the group and
 * the topic in every record, and refuses the whole when that is over its `message.max.bytes`.
 */
export function splitCommits<C extends { topic: string; metadata: string }>(
  commits: readonly C[],
  groupId: string,
): C[][] {
  const requests: C[][] = [];
  let room = 0;
  for (const commit of commits) {
    const bytes = OVERHEAD_BYTES + Buffer.byteLength(groupId + commit.topic + commit.metadata);
    if (bytes > room) {
      requests.push([]);
      room = MOST_BYTES;
    }
    requests[requests.length - 1].push(commit);
    room -= bytes;
  }
  return requests;
}
