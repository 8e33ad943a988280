#!/usr/bin/env node
import { Command } from 'commander';
import { version } from '../runtime/version.js';
import { addBuild } from './build.js';
import { addDemo } from './demo.js';
import { addDrill } from './drill.js';
import { addRun } from './run.js';
import { addStatus } from './status.js';
import { addTune } from './tune.js';

// Each command imports its code when it runs, so that help needs no native code and a worker loads no tools.
const program = new Command('keylane')
  .description('A Kafka consumer runtime for Node.js')
  .version(version)
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2));
addRun(program);
addDemo(program);
addStatus(program);
addDrill(program);
addTune(program);
addBuild(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(`keylane: ${error instanceof Error ? error.message : String(error)}`);
  process.exit(error instanceof Error && error.name === 'SettingsError' ? 2 : 1);
}
