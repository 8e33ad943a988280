import { existsSync, readdirSync } from 'node:fs';
import { run, succeeds } from './shell.mjs';

/** @typedef {{ apt: string, brew: string, present: () => boolean, service?: string }} Need */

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

/**
 * A server's program, which Debian keeps off a user's PATH.
 * @param {string} name
 */
export function sbinPath(name) {
  return [...(process.env.PATH ?? '').split(':'), '/usr/sbin'].map((folder) => `${folder}/${name}`).find(existsSync);
}

const hasGssapi = () =>
  process.platform === 'darwin' || succeeds('sh', ['-c', 'ls /usr/lib*/sasl2 /usr/lib/*/sasl2 | grep -q gssapi']);

/** @type {Need[]} */
export const TO_BUILD = [
  { apt: 'g++', brew: 'gcc', present: onPath('c++') },
  { apt: 'make', brew: 'make', present: onPath('make') },
  { apt: 'patch', brew: 'gpatch', present: onPath('patch') },
  { apt: 'python3', brew: 'python', present: onPath('python3') },
];

/**
 * Without these headers a build has no OIDC and no Kerberos.
 * @type {Need[]}
 */
export const FOR_LOGINS = [
  { apt: 'libcurl4-openssl-dev', brew: 'curl', present: header('curl/curl.h') },
  { apt: 'libsasl2-dev', brew: 'cyrus-sasl', present: header('sasl/sasl.h') },
];

/** @type {Need[]} */
export const FOR_ARM = [
  { apt: 'qemu-user', brew: 'qemu', present: onPath('qemu-aarch64') },
  {
    apt: 'libstdc++6-arm64-cross',
    brew: 'qemu',
    present: () => existsSync('/usr/aarch64-linux-gnu/lib/libstdc++.so.6'),
  },
];

/** @type {Need[]} */
export const FOR_KAFKA = [
  { apt: 'default-jre-headless', brew: 'openjdk', present: onPath('java') },
  { apt: 'maven', brew: 'maven', present: onPath('mvn') },
];

/** @type {Need[]} */
export const FOR_TESTS = [
  ...FOR_LOGINS,
  ...FOR_KAFKA,
  { apt: 'postgresql', brew: 'postgresql', present: () => postgresBin() !== undefined },
  { apt: 'pgbouncer', brew: 'pgbouncer', present: () => sbinPath('pgbouncer') !== undefined, service: 'pgbouncer' },
  { apt: 'prometheus', brew: 'prometheus', present: onPath('promtool') },
  { apt: 'chromium', brew: 'chromium', present: onPath('chromium') },
  { apt: 'openssl', brew: 'openssl', present: onPath('openssl') },
  { apt: 'krb5-kdc', brew: 'krb5', present: () => sbinPath('krb5kdc') !== undefined, service: 'krb5-kdc' },
  { apt: 'krb5-admin-server', brew: 'krb5', present: () => !!sbinPath('kadmin.local'), service: 'krb5-admin-server' },
  { apt: 'libsasl2-modules-gssapi-mit', brew: 'cyrus-sasl', present: hasGssapi },
];

/**
 * Installs what is missing when it is root on Debian. Otherwise it stops, and gives the command.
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
}
