import { fileURLToPath } from 'node:url';
import { inspect, types } from 'node:util';
import { closest, distance } from 'fastest-levenshtein';
import { authOf } from '../../workers/exported-auth.js';
import { routesOf, type ExportedRoute } from '../../workers/exported-routes.js';
import { Findings } from '../config/findings.js';
import type { CheckProperty } from '../config/kafka-properties.js';
import { noTokens } from '../config/login.js';
import { resolveRouting, type Routing } from '../config/routing.js';
import { SETTING_NAMES, SETTINGS, type SettingName } from '../config/schema.js';
import { SettingsError, settle, type Settings } from '../config/settings.js';
import { modulePath, tidy } from '../config/values.js';
import { addon } from '../kafka/addon.js';
import { loadLoginLibraries } from '../kafka/login.js';
import { filterText } from '../protocol/header-filter.js';
import { isObject } from '../protocol/is-object.js';
import { consumerOptionsOf } from '../runtime/client-options.js';
import type { ConsumerLogger, ConsumerOptions } from './types.js';

/** A new setting does not compile until the public type has it too. */
const KNOWN: (keyof ConsumerOptions)[] = [...SETTING_NAMES, 'kafka', 'logger'];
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
  ['priority', 'handler: [{ topics, handler, priority }]'],
  ...['handle', 'handleBatch', 'setup', 'teardown', 'onAssigned', 'onRevoked', 'onLost', 'startOffset'].map(
    (member): [string, string] => [member, `handler: { ${member} }`],
  ),
]);

const check: CheckProperty = (name, value) => addon.checkProperty(name, value);

export interface ReadOptions {
  settings: Settings;
  logger: ConsumerLogger | undefined;
  /** An `auth()` to call on the caller's thread. */
  auth: (() => unknown) | undefined;
  /** These two are known at once only for a handler on the caller's thread. */
  exported: ExportedRoute[] | undefined;
  routing: Routing | undefined;
}

/** Throws a SettingsError that lists every problem. */
export function readOptions(options: unknown): ReadOptions {
  if (!isObject(options)) throw new SettingsError(['createConsumer() needs an object with kafka, topics and handler']);
  const { kafka = {}, logger, handler, ...rest } = options;
  const auth = authOf(rest, rest.auth === undefined ? handler : undefined);
  if (auth) delete rest.auth;
  const findings = new Findings('option');
  const { problems, spell } = findings;
  const isModule = typeof handler === 'string' || isUrl(handler);
  const exported = isModule ? undefined : checked(() => routesOf(handler, 'handler'), problems);
  if (logger !== undefined && !LOG_METHODS.every((name) => isObject(logger) && typeof logger[name] === 'function'))
    problems.push(`logger must have the methods ${LOG_METHODS.join(', ')}, each taking fields and a message`);
  for (const name of SETTING_NAMES) {
    if (!isModule && SETTINGS[name].needsThreads && rest[name] !== undefined)
      problems.push(`${name} is for worker threads: give handler as a module's path or URL, or leave it out`);
  }
  const own = ownOf(isModule ? { ...rest, handler } : rest, problems);
  if (!own.has('httpAddress')) own.set('httpAddress', 'off');
  const level = isObject(logger) ? logger.level : undefined;
  if (!own.has('logLevel') && SETTINGS.logLevel.value.safeParse(level).success) own.set('logLevel', level as string);
  const written = { own, kafka: propertiesOf(kafka, problems), ignored: [] };
  if (problems.length > 0) throw new SettingsError(problems);

  const settings = settle(written, check, !isModule, findings);
  const descriptions = exported?.map(({ description }) => description);
  const routing = descriptions && resolveRouting(settings, descriptions);
  if (settings.authHook?.required && !settings.authHook.path && !auth) throw new SettingsError([noTokens(spell)]);
  checked(() => checkClient(settings), problems, 'librdkafka refuses kafka: ');
  if (problems.length > 0) throw new SettingsError(problems);
  return { settings, logger: logger as ConsumerLogger | undefined, auth, exported, routing };
}

function checkClient(settings: Settings): void {
  loadLoginLibraries(settings.kafka);
  addon.checkConsumer(consumerOptionsOf(settings).properties);
}

function ownOf(options: Record<string, unknown>, problems: string[]): Map<SettingName, string> {
  const own = new Map<SettingName, string>();
  for (const [option, given] of Object.entries(options)) {
    const name = SETTING_NAMES.find((each) => each === option);
    if (!name) {
      const meant = meantBy(option);
      problems.push(
        `${option} is not an option${meant ? `: did you mean ${meant}?` : '. docs/guides/embedding.md has them'}`,
      );
    } else if (given !== undefined && given !== null) {
      const { value } = SETTINGS[name];
      const isFileUrl =
        value === modulePath && (isUrl(given) || (typeof given === 'string' && given.startsWith('file:')));
      const read = (): string =>
        isFileUrl
          ? fileURLToPath(String(given))
          : name === 'filter' && isObject(given)
            ? filterText(given)
            : textOf(given, !value.safeParse('x').success);
      const text = tidy(name, checked(read, problems, `${name} `) ?? '');
      if (text) own.set(name, text);
      else if (name === 'handler') problems.push('handler is empty: name a module');
    }
  }
  return own;
}

function meantBy(option: string): string | undefined {
  const property = PROPERTY_OF.get(option) ?? (option.includes('.') ? option : undefined);
  if (property) return `kafka['${property}']`;
  const near = closest(option, KNOWN);
  return MEANT.get(option) ?? (distance(option, near) <= option.length / 3 ? near : undefined);
}

function propertiesOf(kafka: unknown, problems: string[]): Map<string, string> {
  if (!isObject(kafka))
    problems.push("kafka must be an object of librdkafka's properties, such as 'bootstrap.servers'");
  const properties = new Map<string, string>();
  for (const [name, value] of Object.entries(isObject(kafka) ? kafka : {})) {
    if (value === undefined || value === null) continue;
    if (check(name, '').known) {
      const takesAnyText = check(name, 'x').problem === undefined;
      const text = tidy(name, checked(() => textOf(value, !takesAnyText), problems, `kafka['${name}'] `) ?? '');
      if (text) properties.set(name, text);
    } else {
      const meant = PROPERTY_OF.get(name);
      problems.push(`kafka['${name}'] is not a property of librdkafka${meant ? `: did you mean '${meant}'?` : ''}`);
    }
  }
  return properties;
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
