import { fileURLToPath } from 'node:url';
import { inspect, types } from 'node:util';
import { closest, distance } from 'fastest-levenshtein';
import { authOf } from '../../workers/exported-auth.js';
import { routesOf, type ExportedRoute } from '../../workers/exported-routes.js';
import { propertyOf, variableOf, type Env } from '../config/environment.js';
import { NO_TOKENS } from '../config/login.js';
import { resolveRouting, type Routing } from '../config/routing.js';
import { VARIABLES } from '../config/schema.js';
import { readSettings, SettingsError, type Settings } from '../config/settings.js';
import { addon } from '../kafka/addon.js';
import { loadLoginLibraries } from '../kafka/login.js';
import { isObject } from '../protocol/is-object.js';
import { consumerOptionsOf } from '../runtime/client-options.js';
import type { ConsumerLogger } from './types.js';

const VARIABLE_OF = new Map(
  (Object.keys(VARIABLES) as (keyof typeof VARIABLES)[]).map((variable) => [optionOf(variable), variable]),
);
const KNOWN = [...VARIABLE_OF.keys(), 'kafka', 'logger'];
const NEED_THREADS = ['workers', 'workerHeapBytes', 'preload'];
const LOG_METHODS = ['debug', 'info', 'warn', 'error'] as const;
/** What KafkaJS calls them. */
const PROPERTY_OF = new Map([
  ['brokers', 'bootstrap.servers'],
  ['groupId', 'group.id'],
  ['clientId', 'client.id'],
  ['fromBeginning', 'auto.offset.reset'],
  ['sessionTimeout', 'session.timeout.ms'],
  ['heartbeatInterval', 'heartbeat.interval.ms'],
  ['rebalanceTimeout', 'max.poll.interval.ms'],
  ['ssl', 'security.protocol'],
  ['sasl', 'sasl.mechanism'],
]);

/** Names that people bring along, and what to write instead. */
const MEANT = new Map([
  ['eachMessage', 'handler'],
  ['eachBatch', 'handler: { handleBatch }'],
  ['batchSize', 'batchRecords'],
  ['retry', 'maxAttempts and retryBackoff'],
  ['retries', 'maxAttempts'],
  ['partitionsConsumedConcurrently', 'concurrency'],
  ['routes', 'handler: [routes]'],
  ...['handle', 'handleBatch', 'setup', 'teardown', 'onAssigned', 'onRevoked', 'onLost', 'startOffset'].map(
    (member): [string, string] => [member, `handler: { ${member} }`],
  ),
]);
const MODULES = ['handler', 'preload', 'auth'];

export interface ReadOptions {
  settings: Settings;
  logger: ConsumerLogger | undefined;
  /** An `auth()` to call on the caller's thread. */
  auth: (() => unknown) | undefined;
  /** These two are known at once only for a handler on the caller's thread. */
  exported: ExportedRoute[] | undefined;
  routing: Routing | undefined;
}

/** Reads the options by the variables' own rules. Throws a SettingsError that lists every problem. */
export function readOptions(options: unknown): ReadOptions {
  if (!isObject(options)) throw new SettingsError(['createConsumer() needs an object with kafka, topics and handler']);
  const { kafka = {}, logger, handler, ...rest } = options;
  const auth = authOf(rest, rest.auth === undefined ? handler : undefined);
  if (auth) delete rest.auth;
  const problems: string[] = [];
  const isModule = typeof handler === 'string' || isUrl(handler);
  const exported = isModule ? undefined : checked(() => routesOf(handler, 'handler'), problems);
  if (logger !== undefined && !LOG_METHODS.every((name) => isObject(logger) && typeof logger[name] === 'function'))
    problems.push(`logger must have the methods ${LOG_METHODS.join(', ')}, each taking fields and a message`);
  for (const option of isModule ? [] : NEED_THREADS.filter((name) => rest[name] !== undefined))
    problems.push(`${option} is for worker threads: give handler as a module's path or URL, or leave it out`);

  const level = isObject(logger) ? VARIABLES.KEYLANE_LOG_LEVEL.value.safeParse(logger.level).data : undefined;
  const env = {
    KEYLANE_HTTP_ADDRESS: 'off',
    KEYLANE_LOG_LEVEL: level,
    ...variablesOf(isModule ? { ...rest, handler } : rest, problems),
    ...propertiesOf(kafka, problems),
  };
  if (problems.length > 0) throw new SettingsError(problems);
  try {
    const settings = readSettings(env, (name, value) => addon.checkProperty(name, value), !isModule);
    const descriptions = exported?.map(({ description }) => description);
    const routing = descriptions && resolveRouting(settings, descriptions);
    if (settings.auth?.required && !settings.auth.path && !auth) throw new SettingsError([NO_TOKENS]);
    checked(() => checkClient(settings), problems, 'librdkafka refuses kafka: ');
    if (problems.length === 0)
      return { settings, logger: logger as ConsumerLogger | undefined, auth, exported, routing };
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    problems.push(...error.problems.filter((problem) => !problem.includes('--env-file')).map(inOptions));
  }
  throw new SettingsError(problems);
}

function checkClient(settings: Settings): void {
  loadLoginLibraries(settings.kafka);
  addon.checkConsumer(consumerOptionsOf(settings).properties);
}

/** Names the options where a message names their variables. */
export function inOptions(message: string): string {
  return message
    .replace(/\bKEYLANE_[A-Z_]+/g, (variable) => (variable in VARIABLES ? optionOf(variable) : variable))
    .replace(/\bKAFKA_([A-Z0-9_]*\*|[A-Z0-9_]+)/g, (variable) => `kafka['${propertyOf(variable)}']`);
}

function optionOf(variable: string): string {
  const words = variable.slice('KEYLANE_'.length).toLowerCase();
  return words.replace(/_(\w)/g, (_, letter: string) => letter.toUpperCase());
}

function variablesOf(options: Record<string, unknown>, problems: string[]): Env {
  const env: Env = {};
  for (const [option, value] of Object.entries(options)) {
    const variable = VARIABLE_OF.get(option);
    if (!variable) {
      const meant = meantBy(option);
      problems.push(`${option} is not an option${meant ? `: did you mean ${meant}?` : '. docs/embedding.md has them'}`);
    } else if (value !== undefined && value !== null) {
      const isFileUrl =
        MODULES.includes(option) && (isUrl(value) || (typeof value === 'string' && value.startsWith('file:')));
      const takesAnyText = VARIABLES[variable].value.safeParse('x').success;
      const read = (): string => (isFileUrl ? fileURLToPath(String(value)) : textOf(value, !takesAnyText));
      env[variable] = checked(read, problems, `${option} `);
      if (option === 'handler' && !env[variable]?.trim()) problems.push('handler is empty: name a module');
    }
  }
  return env;
}

function meantBy(option: string): string | undefined {
  const property = PROPERTY_OF.get(option) ?? (option.includes('.') ? option : undefined);
  if (property) return `kafka['${property}']`;
  const near = closest(option, KNOWN);
  return MEANT.get(option) ?? (distance(option, near) <= option.length / 3 ? near : undefined);
}

function propertiesOf(kafka: unknown, problems: string[]): Env {
  if (!isObject(kafka))
    problems.push("kafka must be an object of librdkafka's properties, such as 'bootstrap.servers'");
  const env: Env = {};
  for (const [name, value] of Object.entries(isObject(kafka) ? kafka : {})) {
    if (value === undefined || value === null) continue;
    const variable = variableOf(name);
    if (propertyOf(variable) === name && addon.checkProperty(name, '').known) {
      const takesAnyText = addon.checkProperty(name, 'x').problem === undefined;
      env[variable] = checked(() => textOf(value, !takesAnyText), problems, `kafka['${name}'] `);
    } else {
      const meant = PROPERTY_OF.get(name);
      problems.push(`kafka['${name}'] is not a property of librdkafka${meant ? `: did you mean '${meant}'?` : ''}`);
    }
  }
  return env;
}

/** Where any text will do, `false` would pass for a name. */
function textOf(value: unknown, mayBeBoolean: boolean): string {
  if (Array.isArray(value)) return value.map((each) => textOf(each, false)).join(',');
  if (types.isRegExp(value) || Buffer.isBuffer(value) || isUrl(value)) return String(value);
  if (typeof value === 'string' || typeof value === 'number' || (mayBeBoolean && typeof value === 'boolean'))
    return String(value);
  throw new TypeError(`cannot be ${inspect(value, { depth: -1 })}: write text or a number`);
}

function checked<T>(read: () => T, problems: string[], prefix = ''): T | undefined {
  try {
    return read();
  } catch (error) {
    problems.push(prefix + (error as Error).message);
    return undefined;
  }
}

function isUrl(value: unknown): value is URL {
  return value instanceof URL;
}
