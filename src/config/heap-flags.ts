/** V8 takes one dash or two, and underscores for dashes. A size of 0 sets nothing. */
const HEAP_FLAG = /^--?(max[-_](?:old[-_]space[-_]size(?:[-_]percentage)?|heap[-_]size))(?:=(.*))?$/;

/** Node's flags for the heap hold for every thread, whatever limit a thread is given. */
export function heapFlagWarnings(
  heapBytes: number | undefined,
  nodeOptions: string | undefined,
  execArgv: readonly string[],
): string[] {
  if (heapBytes === undefined) return [];
  const places = { NODE_OPTIONS: nodeOptions?.replaceAll('"', '').split(/\s+/) ?? [], "Node's command line": execArgv };
  /** By flag. The last one counts, and the command line comes after NODE_OPTIONS. */
  const found = new Map<string, string>();
  for (const [place, words] of Object.entries(places)) {
    for (const word of words) {
      const match = HEAP_FLAG.exec(word);
      if (!match) continue;
      const flag = match[1].replaceAll('_', '-');
      if (Number(match[2]) === 0) found.delete(flag);
      else found.set(flag, `${word} in ${place}`);
    }
  }
  return [...found.values()].map(
    (flag) =>
      `${flag} sets the heap limit of every thread, so KEYLANE_WORKER_HEAP_BYTES (${heapBytes / 2 ** 20}MiB) has no effect: remove one of them`,
  );
}
