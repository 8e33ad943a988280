import { InvalidArgumentError, Option } from 'commander';
import { topic, type Value } from '../config/values.js';

/** A flag whose value is read like a setting's. `fallback` is read as if it had been typed. */
export function flag<T>(flags: string, meaning: string, value: Value<T>, fallback?: string): Option {
  const option = new Option(flags, meaning).argParser((typed) => {
    const result = value.safeParse(typed.trim());
    if (!result.success) throw new InvalidArgumentError(`It ${result.error.issues[0].message}.`);
    return result.data;
  });
  return fallback === undefined ? option : option.default(value.parse(fallback), fallback);
}

export function prefixFlag(fallback: string): Option {
  const short = topic.refine((prefix) => prefix.length <= 180, 'is too long: the most is 180 characters');
  return flag('--prefix <text>', 'how the names of scratch topics and groups begin', short, fallback);
}
