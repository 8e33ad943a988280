import type { Command } from 'commander';

export function addDemo(program: Command): void {
  program
    .command('demo')
    .description('show the main job on an embedded broker, in about 20 seconds')
    .action(async () => {
      const { runDemo } = await import('../demo/demo.js');
      process.exitCode = (await runDemo()) ? 0 : 1;
    });
}
