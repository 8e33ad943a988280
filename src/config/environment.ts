import { readFileSync } from 'node:fs';

export type Env = Record<string, string | undefined>;

/** What was wrong with the settings, and what was merely odd. */
export class Findings {
  readonly problems: string[] = [];
  readonly warnings: string[] = [];

  /** `complaint` goes on from the variable and its value: "is not a number". */
  reject(name: string, value: string, complaint: string): void {
    this.problems.push(`${name}=${isSecret(name) ? '***' : value} ${complaint}`);
  }
}

export function isSecret(name: string): boolean {
  return /PASS|SECRET|TOKEN|_PEM|JAAS|OAUTHBEARER_CONFIG|CREDENTIAL/.test(name) && !/_(FILE|URL)$/.test(name);
}

/** Kubernetes sets these for every service in the namespace, so for one named "kafka" or "keylane" too. */
function isServiceLink(name: string, value: string): boolean {
  return (
    /_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)/.test(name) ||
    (name.endsWith('_PORT') && /^(tcp|udp|sctp):\/\//.test(value))
  );
}

/** The variables with this prefix that are set, without the spaces, quotes and line ends that files leave around them. */
export function variablesOf(env: Env, prefix: string): Map<string, string> {
  const found = new Map<string, string>();
  for (const [typedName, typed = ''] of Object.entries(env)) {
    const name = typedName.trim().replace(/^export\s+/, '');
    // Spaces and quotes may be part of a secret.
    const value = isSecret(name)
      ? typed.replace(/[\r\n]+$/, '')
      : typed
          .trim()
          .replace(/^(["'])(.*)\1$/s, '$2')
          .trim();
    if (name.startsWith(prefix) && value !== '' && !isServiceLink(name, value)) found.set(name, value);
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
    if (variables.has(name)) {
      findings.reject(fileName, path, `is set beside ${name}: keep one`);
      continue;
    }
    try {
      const content = new TextDecoder().decode(readFileSync(path));
      const value = isSecret(name) ? content.replace(/\r?\n$/, '') : content.trim();
      if (value !== '') variables.set(name, value);
    } catch (error) {
      findings.reject(fileName, path, `cannot be read (${(error as NodeJS.ErrnoException).code})`);
    }
  }
}
