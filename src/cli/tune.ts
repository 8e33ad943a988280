import { Option, type Command } from 'commander';
import { z } from 'zod';
import { count, duration, size, type Value } from '../config/values.js';
import type { TuneFlags } from '../tune/tune.js';
import { flag, prefixFlag } from './flag-values.js';
import { boundExit } from './bound-exit.js';

const MIB = 1024 * 1024;

/** Computing is often counted in microseconds, which no setting is. */
const cpuTime: Value<number> = z
  .string()
  .transform((typed) => typed.replace(/^([\d.]+) *[uµμ]s$/i, (_, amount: string) => `${Number(amount) / 1000}ms`))
  .pipe(duration(0));

const share: Value<number> = z
  .string()
  .transform((typed) => (typed.endsWith('%') ? Number(typed.slice(0, -1)) / 100 : Number(typed)))
  .refine((value) => value >= 0 && value <= 1, 'is not a share: write it like 10% or 0.1');

export function addTune(program: Command): void {
  const synthetic = [
    flag('--latency <duration>', 'how long each record waits, as for a database', duration(0), '10ms'),
    flag('--cpu <duration>', 'how long each record computes, like 200us', cpuTime, '0'),
    flag('--keys <count>', 'distinct keys', count(1, 1e9), '10000'),
    flag('--skew <share>', 'the share of the records that one key has, like 10%', share, '0'),
    flag(
      '--record-size <size>',
      'of each value',
      size(0).refine((bytes) => bytes <= 64 * MIB, 'is over 64MiB'),
      '100B',
    ),
    flag('--partitions <count>', 'of the scratch topic', count(1, 1000), '12'),
    flag('--max-backlog <size>', 'the most that is written to the scratch topic', size(MIB), '1GiB'),
  ];
  const own = new Option(
    '--run-my-handler',
    'run KEYLANE_HANDLER on KEYLANE_TOPICS instead, from the start in every trial: its side effects are real',
  );
  const command = program
    .command('tune')
    .description('find threads, concurrency and buffer size for a workload, and print them as environment variables')
    .addOption(own.conflicts(synthetic.map((option) => option.attributeName())))
    .addOption(prefixFlag('keylane-tune'))
    .optionsGroup('The synthetic workload:');
  for (const option of synthetic) command.addOption(option);
  command
    .optionsGroup('The search:')
    .addOption(
      flag('--trial-time <duration>', 'measured for each setting, after half as much warm-up', duration(1000), '6s'),
    )
    .addOption(flag('--max-threads <count>', 'the most to try (default: the cores)', count(1, 256)))
    .addOption(flag('--max-concurrency <count>', 'the most to try', count(1, 100_000), '4096'))
    .addOption(flag('--max-buffer <size>', 'the most to try', size(MIB), '512MiB'))
    .addHelpText(
      'after',
      '\nReads the same KAFKA_* and KEYLANE_* variables as "keylane run". See docs/running/tuning.md.',
    )
    .action(async (flags: TuneFlags) => {
      await boundExit();
      const { runTune } = await import('../tune/tune.js');
      process.exitCode = await runTune(flags, process.env);
    });
}
