import { statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { closest } from 'fastest-levenshtein';
import { moduleResolve } from 'import-meta-resolve';
import { usableCores } from './cores.js';
import { Findings, readFiles, variableOf, variablesOf, type Env } from './environment.js';
import { readKafkaProperties, type CheckProperty, type Properties } from './kafka-properties.js';
import { needOfHook } from './login.js';
import { readBlacklist } from './patterns.js';
import { VARIABLES, type Variable, type Variables } from './schema.js';
import { reconcileTimeouts, type Timeouts } from './timeouts.js';

const MOST_DEFAULT_THREADS = 4;
const BROKER_SIDE_UNDER_KIP_848 = ['session.timeout.ms', 'heartbeat.interval.ms', 'partition.assignment.strategy'];

export const NO_TOPICS = `KEYLANE_TOPICS is not set, and the handler has no routes. ${VARIABLES.KEYLANE_TOPICS.meaning}`;

export interface Settings {
  variables: Variables;
  /** The text of those that were set. */
  typed: ReadonlyMap<string, string>;
  /** What the KAFKA_* variables set, and no defaults. */
  kafka: Properties;
  /** Topics that no pattern reads. */
  blacklist: RegExp[];
  /** Undefined when the handler runs on the caller's thread. */
  handlerPath: string | undefined;
  preloadPath: string | undefined;
  /** Undefined when the login has no use for `auth()`. `path` is the module in which to look for it. */
  auth: { required: boolean; path: string | undefined } | undefined;
  threads: number;
  protocol: 'cooperative' | 'eager' | 'consumer';
  offsetReset: 'earliest' | 'latest' | 'error';
  timeouts: Timeouts;
  warnings: string[];
}

export class SettingsError extends Error {
  override readonly name = 'SettingsError';
  readonly problems: readonly string[];

  constructor(problems: readonly string[]) {
    super(problems.join('\n'));
    this.problems = problems;
  }
}

/** Throws a SettingsError that lists every problem. `hasHandler`: the caller has it, so no module is named. */
export function readSettings(env: Env, check: CheckProperty, hasHandler = false): Settings {
  const findings = new Findings();
  const typed = variablesOf(env, 'KEYLANE_', findings);
  readFiles(typed, (name) => name in VARIABLES, findings);
  const variables = parseVariables(typed, findings);
  const kafka = readKafkaProperties(env, check, findings);
  if (!kafka['group.id']) findings.problems.push('KAFKA_GROUP_ID is not set: name the consumer group');
  if (!kafka['group.id'] && !kafka['bootstrap.servers'] && !typed.has('KEYLANE_TOPICS')) {
    findings.problems.push(
      'If the settings are in a file, load it with node --env-file, and save it as UTF-8, with LF or CRLF',
    );
  }

  const { KEYLANE_HANDLER: handler, KEYLANE_PRELOAD: preload, KEYLANE_AUTH: authModule } = variables;
  const handlerPath = handler && resolve(handler);
  if (handler === undefined && !hasHandler)
    findings.problems.unshift(`KEYLANE_HANDLER is not set. ${VARIABLES.KEYLANE_HANDLER.meaning}`);
  if (handlerPath && !isFile(handlerPath))
    findings.reject('KEYLANE_HANDLER', handler, `is not a file: looked for ${handlerPath}`);
  const preloadPath = moduleOf('KEYLANE_PRELOAD', preload, findings);
  const need = needOfHook(kafka);
  const authPath = need && (moduleOf('KEYLANE_AUTH', authModule, findings) ?? handlerPath);
  // Whether there are routes, which need no KEYLANE_TOPICS, is known only once a thread has loaded the handler.
  if (!typed.has('KEYLANE_TOPICS') && !handler && !hasHandler) findings.problems.push(NO_TOPICS);
  if (
    variables.KEYLANE_RETRY_BACKOFF > variables.KEYLANE_RETRY_BACKOFF_MAX &&
    typed.has('KEYLANE_RETRY_BACKOFF') &&
    typed.has('KEYLANE_RETRY_BACKOFF_MAX')
  ) {
    findings.problems.push(
      'KEYLANE_RETRY_BACKOFF is longer than KEYLANE_RETRY_BACKOFF_MAX: swap them, or raise the most',
    );
  }
  const blacklist = readBlacklist(kafka['topic.blacklist'] ?? '');
  if (blacklist instanceof Error) findings.reject('KAFKA_TOPIC_BLACKLIST', kafka['topic.blacklist'], blacklist.message);
  const protocol = protocolOf(kafka, findings);
  const timeouts = reconcileTimeouts(variables, (name) => typed.has(name), kafka, findings);
  if (findings.problems.length > 0 || blacklist instanceof Error) throw new SettingsError(findings.problems);

  const reset = kafka['auto.offset.reset'] ?? 'earliest';
  return {
    variables,
    typed,
    kafka,
    blacklist,
    handlerPath,
    preloadPath,
    auth: need && { required: need === 'required', path: authPath },
    threads: hasHandler ? 1 : (variables.KEYLANE_WORKERS ?? Math.min(MOST_DEFAULT_THREADS, usableCores())),
    protocol,
    offsetReset: /^(latest|largest|end)$/.test(reset) ? 'latest' : /^(error|none)$/.test(reset) ? 'error' : 'earliest',
    timeouts,
    warnings: findings.warnings,
  };
}

/** A variable that is missing or wrong is reported, and takes its default so that the other checks can go on. */
function parseVariables(typed: Map<string, string>, findings: Findings): Variables {
  const names = Object.keys(VARIABLES);
  for (const name of typed.keys()) {
    if (!names.includes(name))
      findings.problems.push(`${name} is not a setting: did you mean ${closest(name, names)}?`);
  }
  const entries = Object.entries<Variable<unknown>>(VARIABLES).map(([name, { value, fallback }]) => {
    const text = typed.get(name);
    const result = text === undefined ? undefined : value.safeParse(text);
    if (text !== undefined && result?.error) findings.reject(name, text, result.error.issues[0].message);
    return [name, result?.data ?? (fallback === undefined ? undefined : value.parse(fallback))];
  });
  return Object.fromEntries(entries) as Variables;
}

function isFile(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isFile() === true;
}

function moduleOf(variable: string, specifier: string | undefined, findings: Findings): string | undefined {
  const path = specifier && findModule(specifier);
  if (specifier && !path)
    findings.reject(variable, specifier, `is neither a file nor an installed package, seen from ${resolve()}`);
  return path;
}

function findModule(specifier: string): string | undefined {
  if (isFile(resolve(specifier))) return resolve(specifier);
  const from = pathToFileURL(resolve('index.js'));
  // A package may export a path to only one of require and import.
  for (const find of [
    () => createRequire(from).resolve(specifier),
    () => fileURLToPath(moduleResolve(specifier, from)),
  ]) {
    try {
      return find();
    } catch {
      continue;
    }
  }
  return undefined;
}

function protocolOf(kafka: Properties, findings: Findings): Settings['protocol'] {
  if (kafka['group.protocol'] !== 'consumer') {
    return (kafka['partition.assignment.strategy'] ?? 'cooperative-sticky') === 'cooperative-sticky'
      ? 'cooperative'
      : 'eager';
  }
  for (const name of BROKER_SIDE_UNDER_KIP_848.filter((each) => each in kafka)) {
    findings.reject(
      variableOf(name),
      kafka[name],
      'cannot be set with KAFKA_GROUP_PROTOCOL=consumer, where the broker decides it: remove it',
    );
  }
  return 'consumer';
}
