import { InvalidArgumentError, Option, type Command } from 'commander';
import { moment, topic } from '../config/values.js';
import type { Filter } from '../oncall/dead-letters.js';
import { flag } from './flag-values.js';
import { runOnCluster } from './oncall-process.js';
import { onCall } from './oncall.js';

interface Time {
  typed: string;
  ms: number;
}

interface Flags extends Pick<Filter, 'error' | 'topic' | 'key'> {
  json?: boolean;
  from?: string;
  since?: Time;
  until?: Time;
}

function timeFlag(flags: string, meaning: string): Option {
  return new Option(flags, `${meaning}: a time, or how long ago, like 2h`).argParser((typed): Time => {
    const result = moment(Date.now()).safeParse(typed.trim());
    if (!result.success) throw new InvalidArgumentError(`It ${result.error.issues[0].message}.`);
    return { typed: typed.toLowerCase().replace(/\s|ago/g, ''), ms: result.data.getTime() };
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

function filterOf({ error, topic, key, since, until }: Flags, command: Command): Filter {
  if (since && until && since.ms >= until.ms) command.error('keylane: --since must come before --until');
  return { error, topic, key, sinceMs: since?.ms, untilMs: until?.ms };
}

export function addDeadLetters(program: Command): void {
  const parent = program.command('dead-letters').description("list the group's dead letters, or run them again");
  withFilters(onCall(parent, 'list', 'print one line for each dead letter')).action(
    (flags: Flags, command: Command) => {
      const filter = filterOf(flags, command);
      return runOnCluster(flags, ({ listDeadLetters }, session) => listDeadLetters(session, filter, flags.from));
    },
  );
  withFilters(onCall(parent, 'replay', 'run the handler on dead letters, as the original records, and exit'))
    .option('--dry-run', 'only say how many would run')
    .option('--restart', 'also run those that this replay has run before')
    .option('--unverified', "under batchKeep 'last', also run those that may have had a newer version, now deleted")
    .action((flags: Flags & { dryRun?: boolean; restart?: boolean; unverified?: boolean }, command: Command) => {
      const { error, topic, key, since, until, from, restart = false, dryRun = false, unverified = false } = flags;
      const times = { since: since?.typed, until: until?.typed };
      const typed = { error: error?.toLowerCase(), topic, key, ...times };
      const request = { filter: filterOf(flags, command), typed, from, restart, unverified };
      return runOnCluster({ ...flags, handler: true, windsDown: true }, ({ replay }, session) =>
        replay(session, request, dryRun),
      );
    });
}
