/** Reads the settings from environment variables. */
import { readFileSync } from 'node:fs';
import { closest } from 'fastest-levenshtein';
import { SPELL } from '../protocol/spelling.js';
import { isSecret, type Findings } from './findings.js';
import type { CheckProperty } from './kafka-properties.js';
import { SETTING_NAMES, type SettingName, type Written } from './schema.js';
import { tidy } from './values.js';

export type Env = Record<string, string | undefined>;

const SETTING_OF = new Map(SETTING_NAMES.map((name) => [SPELL.variable(name), name]));
const ASSIGNMENT = /^\s*(?:export\s+)?((?:KAFKA|KEYLANE)_\w+)\s*=/m;

export function readEnvironment(env: Env, check: CheckProperty, findings: Findings): Written {
  const own = new Map<SettingName, string>();
  for (const [variable, text] of variablesOf(env, 'KEYLANE_', (name) => SETTING_OF.has(name), findings)) {
    const name = SETTING_OF.get(variable);
    if (name) own.set(name, text);
    else
      findings.problems.push(
        `${variable} is not a setting: did you mean ${closest(variable, [...SETTING_OF.keys()])}?`,
      );
  }
  const kafka = new Map<string, string>();
  const unknown: string[] = [];
  const isKnown = (variable: string): boolean => check(propertyOf(variable), '').known;
  for (const [variable, text] of variablesOf(env, 'KAFKA_', isKnown, findings)) {
    if (propertyOf(variable) === 'max.poll.records') {
      findings.warnings.push(
        `${variable} belongs to the Java client and is ignored: KEYLANE_CONCURRENCY bounds running records, and KEYLANE_BUFFER_BYTES fetched ones`,
      );
    } else if (isKnown(variable)) kafka.set(propertyOf(variable), text);
    else unknown.push(variable);
  }
  if (unknown.length > 0)
    findings.warnings.push(`Ignored, because librdkafka has no such property: ${unknown.join(', ')}`);
  return { own, kafka, ignored: unknown.map(propertyOf) };
}

/** KAFKA_A_B__C___D is a.b_c-d, as in Apache's image. */
export function propertyOf(variable: string): string {
  const separators: Record<string, string> = { _: '.', __: '_', ___: '-' };
  return variable
    .slice('KAFKA_'.length)
    .toLowerCase()
    .replace(/_{1,3}/g, (run) => separators[run]);
}

/** Kubernetes sets these for every service in the namespace, so for one named "kafka" or "keylane" too. */
function isServiceLink(name: string, value: string): boolean {
  return (
    /_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)/.test(name) ||
    (name.endsWith('_PORT') && /^(tcp|udp|sctp):\/\//.test(value))
  );
}

/**
 * Node's --env-file leaves a byte order mark in the first name, and Node 20 also an indent, `export` or the comment before.
 * Node has read the file before Keylane starts, so no other parser can take its place.
 */
export const variableIn = (typedName: string): string => typedName.trim().replace(/^(.*\n\s*)?(export\s+)?/s, '');

/** The variables with this prefix that are set, directly or by a file. */
export function variablesOf(
  env: Env,
  prefix: string,
  isKnown: (name: string) => boolean,
  findings: Findings,
): Map<string, string> {
  const found = new Map<string, string>();
  for (const [typedName, typed = ''] of Object.entries(env)) {
    const name = variableIn(typedName);
    if (!name.startsWith(prefix)) continue;
    // A variable that is set already wins over the file, also where Node has not seen that they are the same.
    if (name !== typedName && env[name] !== undefined) {
      // Further down than the first line, the other one may be an earlier line of the file, which should have lost.
      if (!typedName.startsWith('\uFEFF') && env[name] !== typed)
        findings.warnings.push(`${name} is set twice, and its indented line in the file is ignored: keep one`);
      continue;
    }
    const swallowed = ASSIGNMENT.exec(typed)?.[1];
    if (swallowed) {
      findings.problems.push(
        `${name} has run on into the line of ${swallowed}: close its quote, or if it is empty remove the space after its =`,
      );
      continue;
    }
    const value = tidy(name, typed);
    if (value !== '' && !isServiceLink(name, value)) found.set(name, value);
  }
  readFiles(found, isKnown, findings);
  return found;
}

/** Replaces each NAME_FILE by NAME, unless NAME_FILE means something itself. */
function readFiles(variables: Map<string, string>, isKnown: (name: string) => boolean, findings: Findings): void {
  for (const [fileName, path] of [...variables]) {
    const name = fileName.replace(/_FILE$/, '');
    if (name === fileName || isKnown(fileName) || !isKnown(name)) continue;
    variables.delete(fileName);
    // The secret itself may have been put where its path belongs.
    const shown = isSecret(name) && !/^\.{0,2}\//.test(path) ? '***' : path;
    if (variables.has(name)) {
      findings.reject(fileName, shown, `is set beside ${name}: keep one`);
      continue;
    }
    try {
      const content = new TextDecoder().decode(readFileSync(path));
      const value = isSecret(name) ? content.replace(/\r?\n$/, '') : content.trim();
      if (value !== '') variables.set(name, value);
    } catch (error) {
      findings.reject(fileName, shown, `cannot be read (${(error as NodeJS.ErrnoException).code})`);
    }
  }
}
