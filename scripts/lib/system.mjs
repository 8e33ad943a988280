import { existsSync, readdirSync } from 'node:fs';
import { run, succeeds } from './shell.mjs';

/** @typedef {{ apt: string, brew: string, present: () => boolean, optional?: boolean, service?: string }} Need */

/** @param {string} command */
const onPath = (command) => () => succeeds('sh', ['-c', `command -v ${command}`]);
/** @param {string} file */
const header = (file) => () => succeeds('cc', ['-E', '-'], `#include <${file}>`);

/** The folder of PostgreSQL's server programs, which Debian keeps off the PATH. */
export function postgresBin() {
  const debian = '/usr/lib/postgresql';
  const folders = existsSync(debian) ? readdirSync(debian).map((version) => `${debian}/${version}/bin`) : [];
  return [...folders, ...(process.env.PATH ?? '').split(':')].find((folder) => existsSync(`${folder}/initdb`));
}

/** PgBouncer's program, which Debian keeps off a user's PATH. */
export function pgbouncerPath() {
  return [...(process.env.PATH ?? '').split(':'), '/usr/sbin'].map((folder) => `${folder}/pgbouncer`).find(existsSync);
}

/** @type {Need[]} */
export const TO_BUILD = [
  { apt: 'g++', brew: 'gcc', present: onPath('c++') },
  { apt: 'make', brew: 'make', present: onPath('make') },
  { apt: 'python3', brew: 'python', present: onPath('python3') },
];

/**
 * librdkafka silently leaves out gzip, TLS, zstd, OIDC and Kerberos when their headers are missing.
 * @type {Need[]}
 */
export const FEATURES = [
  { apt: 'zlib1g-dev', brew: 'zlib', present: header('zlib.h'), optional: true },
  { apt: 'libssl-dev', brew: 'openssl', present: header('openssl/ssl.h'), optional: true },
  { apt: 'libzstd-dev', brew: 'zstd', present: header('zstd.h'), optional: true },
  { apt: 'libcurl4-openssl-dev', brew: 'curl', present: header('curl/curl.h'), optional: true },
  { apt: 'libsasl2-dev', brew: 'cyrus-sasl', present: header('sasl/sasl.h'), optional: true },
];

/** @type {Need[]} */
export const FOR_KAFKA = [
  { apt: 'default-jre-headless', brew: 'openjdk', present: onPath('java') },
  { apt: 'maven', brew: 'maven', present: onPath('mvn') },
];

/** @type {Need[]} */
export const FOR_TESTS = [
  ...FEATURES.map((need) => ({ ...need, optional: false })),
  ...FOR_KAFKA,
  { apt: 'postgresql', brew: 'postgresql', present: () => postgresBin() !== undefined },
  { apt: 'pgbouncer', brew: 'pgbouncer', present: () => pgbouncerPath() !== undefined, service: 'pgbouncer' },
  { apt: 'prometheus', brew: 'prometheus', present: onPath('promtool') },
  { apt: 'chromium', brew: 'chromium', present: onPath('chromium') },
  { apt: 'openssl', brew: 'openssl', present: onPath('openssl') },
];

/**
 * Installs what is missing when it is root on Debian. Otherwise it gives the command, and stops unless all is optional.
 * @param {Need[]} needs
 */
export function ensure(needs) {
  const missing = needs.filter(({ present }) => !present());
  if (missing.length === 0) return;
  const packages = missing.map(({ apt }) => apt);
  const mac = process.platform === 'darwin';
  const command = mac
    ? `brew install ${missing.map(({ brew }) => brew).join(' ')}`
    : `sudo apt-get install ${packages.join(' ')}`;
  try {
    if (process.getuid?.() !== 0 || !existsSync('/etc/debian_version')) {
      throw new Error(`Some system packages are missing. Install them, or their like, with:\n\n  ${command}\n`);
    }
    console.error(`Installing ${packages.join(', ')}`);
    const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
    run('apt-get', ['update'], { env });
    run('apt-get', ['install', '--yes', '--no-install-recommends', ...packages], { env });
    // Debian starts a server that it installs, now and at each boot. The tests run their own.
    for (const { service } of missing) {
      if (!service) continue;
      run('service', [service, 'stop'], { env });
      run('update-rc.d', [service, 'disable'], { env });
    }
  } catch (error) {
    if (!missing.every(({ optional }) => optional)) throw error;
    console.error(
      `${/** @type {Error} */ (error).message}\nThey add codecs and ways to log in. Going on without them.`,
    );
  }
}
