import type { Command } from 'commander';

export function addRun(program: Command): void {
  program
    .command('run')
    .description('run a worker process, configured by environment variables alone')
    .option('--watch', 'reload the handler when its source changes, and stay in the group')
    .addHelpText(
      'after',
      '\nRequired: KAFKA_BOOTSTRAP_SERVERS, KAFKA_GROUP_ID, KEYLANE_HANDLER, and KEYLANE_TOPICS unless it has routes. See docs/reference/settings.md.',
    )
    .action(async ({ watch = false }: { watch?: boolean }) => {
      const { runWorkerProcess } = await import('./worker-process.js');
      await runWorkerProcess(process.env, watch);
    });
}
