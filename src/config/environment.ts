import { readFileSync } from 'node:fs';

export type Env = Record<string, string | undefined>;

/** librdkafka's, by their names. */
export type Properties = Record<string, string>;

/** A key in PEM, or the login in a URL or a connection string. */
const HOLDS_SECRET = /-----BEGIN|\S@|[?;&]\w+=|(key|password|secret|token)=/is;
const ASSIGNMENT = /^\s*(?:export\s+)?((?:KAFKA|KEYLANE)_\w+)\s*=/m;

/** What was wrong with the settings, and what was merely odd. */
export class Findings {
  readonly problems: string[] = [];
  readonly warnings: string[] = [];

  /** `complaint` goes on from the variable and its value: "is not a number". */
  reject(name: string, value: string, complaint: string): void {
    const hidden = isSecret(name) || HOLDS_SECRET.test(value);
    this.problems.push(`${name}=${hidden ? '***' : value} ${complaint}`);
  }
}

export function isSecret(name: string): boolean {
  return /PASS|SECRET|TOKEN|_PEM|JAAS|OAUTHBEARER_CONFIG|CREDENTIAL/.test(name) && !/_(FILE|URL)$/.test(name);
}

/** KAFKA_A_B__C___D is a.b_c-d, as in Apache's image. */
export function propertyOf(variable: string): string {
  const separators: Record<string, string> = { _: '.', __: '_', ___: '-' };
  return variable
    .slice('KAFKA_'.length)
    .toLowerCase()
    .replace(/_{1,3}/g, (run) => separators[run]);
}

export function variableOf(property: string): string {
  return `KAFKA_${property.replaceAll('_', '__').replaceAll('-', '___').replaceAll('.', '_').toUpperCase()}`;
}

/** Kubernetes sets these for every service in the namespace, so for one named "kafka" or "keylane" too. */
function isServiceLink(name: string, value: string): boolean {
  return (
    /_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)/.test(name) ||
    (name.endsWith('_PORT') && /^(tcp|udp|sctp):\/\//.test(value))
  );
}

/** The variables with this prefix that are set, without the spaces, quotes and line ends that files leave around them. */
export function variablesOf(env: Env, prefix: string, findings: Findings): Map<string, string> {
  const found = new Map<string, string>();
  for (const [typedName, typed = ''] of Object.entries(env)) {
    // Node 20's --env-file puts a comment into the next name when a byte order mark or a blank line with spaces leads.
    const name = typedName
      .trim()
      .replace(/^.*\n\s*/s, '')
      .replace(/^export\s+/, '');
    if (!name.startsWith(prefix)) continue;
    const swallowed = ASSIGNMENT.exec(typed)?.[1];
    if (swallowed) {
      findings.problems.push(
        `${name} has run on into the line of ${swallowed}: close its quote, or if it is empty remove the space after its =`,
      );
      continue;
    }
    // Spaces and quotes may be part of a secret.
    const value = isSecret(name)
      ? typed.replace(/[\r\n]+$/, '')
      : typed
          .trim()
          .replace(/^(["'])(.*)\1$|^[“‘](.*)[”’]$/s, '$2$3')
          .trim();
    if (value !== '' && !isServiceLink(name, value)) found.set(name, value);
  }
  return found;
}

/** Replaces each NAME_FILE by NAME, unless NAME_FILE means something itself. */
export function readFiles(
  variables: Map<string, string>,
  isKnown: (name: string) => boolean,
  findings: Findings,
): void {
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
