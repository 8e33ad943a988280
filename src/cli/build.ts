import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';
import type { Command } from 'commander';

export function addBuild(program: Command): void {
  program
    .command('build')
    .description('compile the native code for this machine, where no ready binary fits')
    .action(async () => {
      await import(pathToFileURL(createRequire(import.meta.url).resolve('#build')).href);
    });
}
