import { Argument, InvalidArgumentError, Option, type Command } from 'commander';
import { duration, moment } from '../config/values.js';
import { readOffset, readPlace, readTarget, type Place, type Target } from '../oncall/places.js';
import type { Where } from '../oncall/seek.js';
import { flag } from './flag-values.js';
import { runCommand, runOnCluster } from './oncall-process.js';

const LONGEST_TIMEOUT_MS = 600_000;

interface Flags {
  json?: boolean;
  timeout: number;
  newGroup?: boolean;
}

function parsed<T>(name: string, meaning: string, read: (typed: string) => T | Error): Argument {
  return new Argument(name, meaning).argParser((typed) => {
    const value = read(typed);
    if (value instanceof Error) throw new InvalidArgumentError(value.message);
    return value;
  });
}

const target = (): Argument => parsed('<topic[:partition]>', 'a topic, or one partition of it', readTarget);
const place = (): Argument => parsed('<topic:partition:offset>', 'a record', readPlace);

function timeout(): Option {
  const bounded = duration(1000).refine((ms) => ms <= LONGEST_TIMEOUT_MS, 'is too long: the most is 10m');
  return flag('--timeout <duration>', 'how long to wait for the owner', bounded, '30s');
}

const newGroup = (): Option => new Option('--new-group', 'take a group that has never started');

function readWhere(typed: string): Where {
  const text = typed.trim().toLowerCase();
  if (/^(earliest|beginning|start)$/.test(text)) return 'earliest';
  if (/^(latest|end)$/.test(text)) return 'latest';
  const where = readOffset(text) ?? moment(Date.now()).safeParse(text).data;
  if (where === undefined)
    throw new InvalidArgumentError('Write earliest, latest, an offset, 2h or 2030-01-31T09:00Z.');
  return where;
}

/** A command that reads the worker's variables. */
export function onCall(parent: Command, name: string, description: string): Command {
  return parent
    .command(name)
    .description(description)
    .option('--json', 'print the result as JSON')
    .addHelpText(
      'after',
      '\nReads the same KAFKA_* and KEYLANE_* variables as "keylane run". See docs/reference/commands.md.',
    );
}

export function addOnCall(program: Command): void {
  onCall(program, 'check', 'try the settings, brokers, login, rights, topics and handler, without joining').action(
    (flags: Flags) => runCommand(flags, ({ check }, out) => check(process.env, out)),
  );
  onCall(program, 'group', "show the whole group's members, lag and pauses, from Kafka alone")
    .option('--all', 'show every partition, and not only the worst')
    .action((flags: Flags & { all?: boolean }) =>
      runOnCluster(flags, ({ showGroup }, session) => showGroup(session, flags.all === true)),
    );
  onCall(program, 'peek', 'show a record')
    .addArgument(place())
    .action((at: Place, flags: Flags) => runOnCluster(flags, ({ peek }, session) => peek(session, at)));
  for (const [name, description] of [
    ['pause', 'start no more records of a topic or a partition, in the whole group, until it is resumed'],
    ['resume', 'end a pause'],
  ]) {
    onCall(program, name, description)
      .addArgument(target())
      .addOption(newGroup())
      .addOption(timeout())
      .action((which: Target, flags: Flags) =>
        runOnCluster({ ...flags, windsDown: true }, ({ setPaused }, session) =>
          setPaused(session, which, { paused: name === 'pause', newGroup: flags.newGroup === true }, flags.timeout),
        ),
      );
  }
  onCall(program, 'skip', 'dead-letter one stuck record, so that its key goes on')
    .addArgument(place())
    .option('--discard', 'drop it, and write no dead letter')
    .addOption(timeout())
    .action((at: Place, flags: Flags & { discard?: boolean }) =>
      runOnCluster({ ...flags, windsDown: true }, ({ skip }, session) =>
        skip(session, at, flags.discard === true, flags.timeout),
      ),
    );
  onCall(program, 'seek', 'move the group back or forward, running or stopped')
    .addArgument(target())
    .addOption(
      new Option('--to <where>', 'earliest, latest, an offset, a time, or how long ago, like 2h')
        .argParser(readWhere)
        .makeOptionMandatory(),
    )
    .option('--yes', 'do it: otherwise it only says what would be repeated or skipped')
    .addOption(newGroup())
    .addOption(timeout())
    .action((which: Target, flags: Flags & { to: Where; yes?: boolean }) =>
      runOnCluster({ ...flags, windsDown: true }, ({ seek }, session) =>
        seek(session, which, flags.to, { yes: flags.yes === true, newGroup: flags.newGroup === true }, flags.timeout),
      ),
    );
}
