import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { root } from '../scripts/lib/shell.mjs';
import { count, splitList } from '../src/config/values.js';
import { PINNED_NODES } from './nodes.js';
import { CONTENDERS, FOREIGN, ROWS, type ContenderName } from './rows.js';
import { SERVICES, type ServiceName } from './services/scenarios.js';

export interface Flags {
  rows?: string[];
  contenders?: ContenderName[];
  /** `true` for all of them. */
  services?: ServiceName[] | true;
  rounds: number;
  scale: number;
  out: string;
  other?: string;
  node?: string;
  nodeArg?: string[];
  env?: Record<string, string>;
  keepTopics?: boolean;
  warmUp: boolean;
  buildConfluent?: boolean;
  foreign?: boolean;
}

export function readFlags(): Flags {
  const rows = ROWS.map(({ name }) => name);
  return new Command('npm run bench --')
    .description('Measures Keylane beside its peers. See bench/README.md.')
    .option('--rows <names>', `of ${rows.join(', ')} (default: all)`, namesOf(rows))
    .option(
      '--contenders <names>',
      `of ${CONTENDERS.join(', ')} (default: all that need only Node)`,
      namesOf(CONTENDERS),
    )
    .addOption(
      new Option('--services [names]', `in place of the rows, of ${SERVICES.join(', ')} (default: all)`)
        .argParser(namesOf(SERVICES))
        .conflicts(['rows', 'contenders', 'buildConfluent', 'foreign']),
    )
    .option('--rounds <count>', 'measured rounds', rounds, 3)
    .option('--scale <factor>', 'multiplies record counts and durations', factor, 1)
    .option('--out <folder>', 'where the results go', join(root, '.cache/bench'))
    .option('--other <folder>', 'another built Keylane checkout, as one more contender', checkout)
    .addOption(new Option('--node <major>', 'the Node for Keylane (default: this one)').choices(PINNED_NODES))
    .option('--node-arg <argument>', "for Keylane's node, as in --node-arg=--cpu-prof; repeatable", argument)
    .option('--env <NAME=value>', 'for Keylane and the drain; repeatable', variable)
    .option('--keep-topics', 'keep the seeded topics, and use those kept before')
    .option('--no-warm-up', 'start with the first round')
    .option('--build-confluent', 'compile @confluentinc/kafka-javascript, which is a peer from then on')
    .option('--foreign', `also run ${FOREIGN.join(', ')}, which need a JDK and Go`)
    .parse()
    .opts<Flags>();
}

function namesOf(known: readonly string[]): (typed: string) => string[] {
  return (typed) => {
    const names = splitList(typed.toLowerCase());
    if (names.length > 0 && names.every((name) => known.includes(name))) return names;
    throw new InvalidArgumentError(`Choose from ${known.join(', ')}.`);
  };
}

function rounds(typed: string): number {
  const { data } = count(1, 100).safeParse(typed);
  if (data === undefined) throw new InvalidArgumentError('Give a whole number from 1 to 100.');
  return data;
}

function factor(typed: string): number {
  if (Number(typed) > 0 && Number(typed) <= 100) return Number(typed);
  throw new InvalidArgumentError('Give a number above 0 and up to 100, such as 0.1.');
}

function checkout(typed: string): string {
  if (existsSync(join(typed, 'dist/src/cli/main.js'))) return resolve(typed);
  throw new InvalidArgumentError('It has no dist/src/cli/main.js: run "npm run setup" there.');
}

function argument(typed: string, earlier: string[] = []): string[] {
  return [...earlier, typed];
}

function variable(typed: string, earlier: Record<string, string> = {}): Record<string, string> {
  const pair = /^(\w+)=(.*)$/s.exec(typed);
  if (!pair) throw new InvalidArgumentError('Write it like KEYLANE_WORKERS=1.');
  return { ...earlier, [pair[1]]: pair[2] };
}
