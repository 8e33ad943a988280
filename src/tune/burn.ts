/** A fixed amount of computing. Spinning on the clock would count time in which the thread had no core. */
export function burn(rounds: number): number {
  let state = 1;
  for (let round = 0; round < rounds; round++) state = (Math.imul(state, 1_664_525) + 1_013_904_223) ^ (state >>> 15);
  return state;
}

/** How many rounds take this much CPU on this machine. */
export function roundsFor(cpuMs: number): number {
  if (cpuMs === 0) return 0;
  const spentMs = (calls: number): number => {
    const before = process.cpuUsage();
    for (let call = 0; call < calls; call++) burn(100_000);
    const { user, system } = process.cpuUsage(before);
    return (user + system) / 1000;
  };
  // The first calls run before the compiler has.
  spentMs(100);
  return Math.ceil((cpuMs * 500 * 100_000) / spentMs(500));
}
