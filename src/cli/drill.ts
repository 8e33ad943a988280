import { InvalidArgumentError, type Command } from 'commander';
import { count, duration, splitList } from '../config/values.js';
import { SCENARIOS, type DrillFlags, type ScenarioName } from '../drill/plan.js';
import { flag, prefixFlag } from './flag-values.js';
import { boundExit } from './bound-exit.js';

function addScenarios(typed: string, earlier: ScenarioName[] = []): ScenarioName[] {
  // A space can separate two names, or stand for the hyphen in one.
  const hyphenate = (text: string, name: string): string =>
    text.replace(new RegExp(name.replaceAll('-', '[\\s_-]+'), 'g'), name);
  const entries = splitList(SCENARIOS.reduce(hyphenate, typed.toLowerCase()));
  const chosen = entries.flatMap((entry) => SCENARIOS.filter((name) => name === entry));
  if (entries.length === 0 || chosen.length < entries.length)
    throw new InvalidArgumentError(`Choose from ${SCENARIOS.join(', ')}.`);
  return [...new Set([...earlier, ...chosen])];
}

export function addDrill(program: Command): void {
  program
    .command('drill')
    .description('rehearse failures on a scratch topic of your cluster, with your settings, and judge the outcome')
    .option('--scenario <names>', `only these, comma-separated: ${SCENARIOS.join(', ')}`, addScenarios)
    .option('--json', 'print the result as JSON')
    .addOption(prefixFlag('keylane-drill'))
    .optionsGroup('Limits (by default worked out from the settings, and printed first):')
    .addOption(flag('--max-lag-age <duration>', 'from sending a record until it finishes', duration(0)))
    .addOption(flag('--max-recovery <duration>', 'from a fault until the group has settled and caught up', duration(0)))
    .addOption(flag('--max-pause <duration>', 'of a partition that did not move', duration(0)))
    .addOption(
      flag('--max-repeats <count>', 'after kill, freeze and duplicate-id; the others allow none', count(0, 1e9)),
    )
    .optionsGroup('The rehearsal:')
    .addOption(flag('--members <count>', 'worker processes', count(2, 32), '3'))
    .addOption(flag('--partitions <count>', 'of the scratch topic', count(2, 1000), '6'))
    .addOption(flag('--rate <count>', 'records a second', count(1, 10_000), '300'))
    .addOption(flag('--handler-time <duration>', 'each record takes from 0 to this', duration(0), '20ms'))
    .addOption(flag('--stall <duration>', 'how long the dependency hangs (default: the session and 2s)', duration(1)))
    .addOption(
      flag(
        '--broker-session <duration>',
        "under KIP-848, the broker's group.consumer.session.timeout.ms (default: 45s)",
        duration(1000),
      ),
    )
    .addHelpText(
      'after',
      '\nReads the same KAFKA_* and KEYLANE_* variables as "keylane run". See docs/running/drill.md.',
    )
    .action(async (flags: DrillFlags) => {
      await boundExit();
      const { runDrill } = await import('../drill/drill.js');
      process.exitCode = await runDrill(flags, process.env);
    });
}
