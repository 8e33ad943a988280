import { InvalidArgumentError, Option, type Command } from 'commander';
import { moment, topic } from '../config/values.js';
import type { ReplayRequest } from '../oncall/replay-plan.js';
import { requestOf, typedTime, type Asked } from '../oncall/replay-request.js';
import { flag } from './flag-values.js';
import { runOnCluster } from './oncall-process.js';
import { onCall } from './oncall.js';

interface Flags extends Asked {
  json?: boolean;
  dryRun?: boolean;
}

function timeFlag(flags: string, meaning: string): Option {
  return new Option(flags, `${meaning}: a time, or how long ago, like 2h`).argParser((typed) => {
    const result = moment(Date.now()).safeParse(typed.trim());
    if (!result.success) throw new InvalidArgumentError(`It ${result.error.issues[0].message}.`);
    return typedTime(typed, result.data);
  });
}

function withFilters(command: Command): Command {
  return command
    .option('--error <text>', 'only those whose error contains this, in any case')
    .addOption(flag('--topic <topic>', 'only those that came from this topic', topic))
    .option('--key <key>', 'only those with this key')
    .addOption(timeFlag('--since <when>', 'only those written from then on'))
    .addOption(timeFlag('--until <when>', 'only those written before then'))
    .addOption(flag('--from <topic>', "the dead-letter topic (default: the worker's)", topic));
}

function checkedRequest(flags: Flags, command: Command): ReplayRequest {
  const { since, until } = flags;
  if (since && until && since.ms >= until.ms) command.error('keylane: --since must come before --until');
  return requestOf(flags);
}

export function addDeadLetters(program: Command): void {
  const parent = program.command('dead-letters').description("list the group's dead letters, or run them again");
  withFilters(onCall(parent, 'list', 'print one line for each dead letter')).action(
    (flags: Flags, command: Command) => {
      const { filter } = checkedRequest(flags, command);
      return runOnCluster(flags, ({ listDeadLetters }, session) => listDeadLetters(session, filter, flags.from));
    },
  );
  withFilters(onCall(parent, 'replay', 'run the handler on dead letters, as the original records, and exit'))
    .option('--dry-run', 'only say how many would run')
    .option('--restart', 'also run those that this replay has run before')
    .option('--unverified', "under batchKeep 'last', also run those that may have had a newer version, now deleted")
    .action((flags: Flags, command: Command) => {
      const request = checkedRequest(flags, command);
      return runOnCluster({ ...flags, handler: true, windsDown: true }, ({ replay }, session) =>
        replay(session, request, flags.dryRun === true),
      );
    });
}
