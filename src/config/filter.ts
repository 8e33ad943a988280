/** Reads a filter. One that is misread would drop records for good, so what is unclear is refused. */
import { z } from 'zod';
import type { HeaderFilter } from '../protocol/header-filter.js';
import { PLACEHOLDER, reading, type Value } from './values.js';

const HINT = 'write it like type=notify,remind;region=eu';
const QUOTED = /^["'“‘](.*)["'”’]$/s;
const text = z.union([z.string(), z.number(), z.boolean()]).transform(String);
const values = z.union([text.transform((one) => [one]), z.array(text)]);

type Rules = Map<string, string[]>;

export const filter: Value<HeaderFilter> = reading((typed) => {
  const rules = typed.startsWith('{') ? fromJson(typed) : fromText(typed);
  if (rules instanceof Error) return rules;
  if (rules.size === 0) return new Error('names no header: leave it out to run every record');
  for (const [name, { length }] of rules) {
    if (name === '') return new Error('has a header with no name');
    if (length === 0) return new Error(`gives ${name} no value, so no record would run`);
  }
  return [...rules].map(([name, its]) => [name, ...its] as const);
});

function fromJson(typed: string): Rules | Error {
  let given: object;
  try {
    given = JSON.parse(typed) as object;
  } catch {
    return new Error(`is not JSON: ${HINT}, or like {"type":["notify"]}`);
  }
  const rules: Rules = new Map();
  for (const [name, value] of Object.entries(given)) {
    const { data } = values.safeParse(value);
    if (!data) return new Error(`must give ${name} a text, or a list of texts`);
    if (typeof value === 'string' && value.includes(','))
      return new Error(`gives ${name} a text with a comma: write a list, even for one such value`);
    rules.set(name, data);
  }
  return rules;
}

function fromText(typed: string): Rules | Error {
  if (PLACEHOLDER.test(typed)) return new Error('holds a placeholder that was not expanded: write the value itself');
  const bare = (piece: string): string => piece.trim().replace(QUOTED, '$1');
  const rules: Rules = new Map();
  for (const part of typed.split(/[;\r\n]/)) {
    let current: string[] | undefined;
    for (const piece of part.split(',').filter((each) => each.trim())) {
      const [, name, rest = piece] = /^([^=]*)=(.*)$/s.exec(piece) ?? [];
      const value = bare(rest);
      if (name !== undefined) rules.set(bare(name), (current = rules.get(bare(name)) ?? []));
      if (!current) return new Error(`has "${piece.trim()}" with no header: ${HINT}`);
      if (/[!<>~]$/.test(name?.trim() ?? '') || /[=*|[\]"'“”‘’]/.test(value))
        return new Error(`has "${piece.trim()}", but a filter only lists exact values: ${HINT}, or as JSON`);
      if (/\s/.test(value) && value === rest.trim())
        return new Error(
          `has a space in "${value}": separate values with commas, or put one that has a space in quotes`,
        );
      if (value === '') return new Error(`has "${piece.trim()}" with no value: ${HINT}`);
      current.push(value);
    }
  }
  return rules;
}
