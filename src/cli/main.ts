#!/usr/bin/env node
import { Command } from 'commander';
import { version } from '../runtime/version.js';
import { addBuild } from './build.js';
import { addDeadLetters } from './dead-letters.js';
import { addDemo } from './demo.js';
import { addDrill } from './drill.js';
import { addOnCall } from './oncall.js';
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
addOnCall(program);
addDeadLetters(program);
addDrill(program);
addTune(program);
addBuild(program);

try {
  await program.parseAsync();
} catch (error) {
  const { printable } = await import('../harness/terminal.js');
  const lines = (error instanceof Error ? error.message : String(error)).split('\n');
  console.error(`keylane: ${lines.map(printable).join('\n')}`);
  process.exit(error instanceof Error && error.name === 'SettingsError' ? 2 : 1);
}
