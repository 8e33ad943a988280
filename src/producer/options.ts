import { closest } from 'fastest-levenshtein';
import { SettingsError } from '../config/settings.js';
import { readOptions, type ReadOptions } from '../consumer/options.js';
import { isObject } from '../protocol/is-object.js';
import type { ProducerOptions } from './types.js';

const KNOWN: (keyof ProducerOptions)[] = ['kafka', 'auth', 'logger', 'logLevel', 'tracing', 'bufferBytes'];

/** By a consumer's rules, so that both log in alike. Throws a SettingsError that lists every problem. */
export function readProducerOptions(options: unknown): Pick<ReadOptions, 'settings' | 'logger' | 'auth'> {
  const example = "{ kafka: { 'bootstrap.servers': 'localhost:9092' } }";
  if (!isObject(options)) throw new SettingsError([`createProducer() needs an object such as ${example}`]);
  const unknown = Object.keys(options).filter((name) => !KNOWN.some((known) => known === name));
  if (unknown.length > 0) {
    const hint = (name: string): string =>
      'kafka' in options ? `did you mean ${closest(name, KNOWN)}?` : `write ${example}`;
    throw new SettingsError(unknown.map((name) => `${name} is not an option of createProducer(): ${hint(name)}`));
  }
  const { kafka = {} } = options;
  const unused = { topics: 'none', handler: () => undefined };
  return readOptions({ ...options, ...unused, kafka: isObject(kafka) ? { ...kafka, 'group.id': 'none' } : kafka });
}
