const EXIT_PATIENCE_MS = 1000;

/** Node waits at its exit for every thread, and a user's module may be in a blocking call on one. */
export async function boundExit(): Promise<void> {
  const { addon } = await import('../kafka/addon.js');
  process.once('exit', (status) => addon.exitAfter(EXIT_PATIENCE_MS, Number(process.exitCode ?? status)));
}
