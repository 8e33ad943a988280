import type { Spell } from '../protocol/spelling.js';
import type { Findings } from './findings.js';
import type { Properties } from './properties.js';
import { toggle } from './values.js';

const CHOICES = 'PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI';

export const noTokens = (spell: Spell): string =>
  `${spell('kafka.sasl.mechanism')}=OAUTHBEARER has no source of tokens. Give the handler an auth(), or name a module that exports one in ${spell('auth')}; or set ${spell('kafka.sasl.oauthbearer.method')}=oidc with ${spell('kafka.sasl.oauthbearer.token.endpoint.url')}, ${spell('kafka.sasl.oauthbearer.client.id')} and ${spell('kafka.sasl.oauthbearer.client.secret')}; or, for a test broker, ${spell('kafka.enable.sasl.oauthbearer.unsecure.jwt')}=true`;

/** Whether tokens must come from `auth()`, may come from it, or do not. */
export function needOfHook(properties: Properties): 'required' | 'optional' | undefined {
  const mechanism = properties['sasl.mechanism'] ?? properties['sasl.mechanisms'];
  if (mechanism !== 'OAUTHBEARER' || !/^sasl/i.test(properties['security.protocol'] ?? '')) return undefined;
  if (usesOidc(properties) || usesUnsignedTokens(properties)) return undefined;
  // A plugin may bring tokens of its own.
  return 'plugin.library.paths' in properties ? 'optional' : 'required';
}

/** Refuses a SASL set-up that can never log in. For some of them librdkafka would wait in silence. */
export function checkLogin(properties: Properties, findings: Findings): void {
  const { spell } = findings;
  const name = ['sasl.mechanism', 'sasl.mechanisms'].find((each) => each in properties);
  if (name !== undefined) {
    const complaint = complaintOf(properties[name], properties, spell);
    if (complaint) findings.reject(spell(`kafka.${name}`), properties[name], complaint);
  } else if (!hasKerberos(properties)) {
    // librdkafka's default is GSSAPI.
    findings.problems.push(
      `${spell('kafka.sasl.mechanism')} is not set: choose ${CHOICES}. For brokers that want no login, take SASL out of ${spell('kafka.security.protocol')} and of the scheme in ${spell('kafka.bootstrap.servers')}`,
    );
  }
}

const hasKerberos = (properties: Properties): boolean =>
  Object.keys(properties).some((name) => name.startsWith('sasl.kerberos.'));

function complaintOf(mechanism: string, properties: Properties, spell: Spell): string | undefined {
  if (/^(PLAIN|SCRAM-SHA-(1|256|512))$/.test(mechanism)) {
    const missing = ['sasl.username', 'sasl.password'].filter((name) => !(name in properties));
    return missing.length > 0 ? `needs ${missing.map((name) => spell(`kafka.${name}`)).join(' and ')}` : undefined;
  }
  if (mechanism === 'OAUTHBEARER') return tokenComplaintOf(properties, spell);
  if (mechanism === 'AWS_MSK_IAM')
    return `is the Java client's: choose OAUTHBEARER, with the auth() of docs/running/cloud.md; or ${CHOICES}`;
  if (mechanism !== 'GSSAPI') return `is not a mechanism that librdkafka has: choose ${CHOICES}`;
  if (hasKerberos(properties)) return undefined;
  return `needs ${spell('kafka.sasl.kerberos.keytab')}, or ${spell('kafka.sasl.kerberos.min.time.before.relogin')}=0 to use a ticket that is there already`;
}

const usesOidc = (properties: Properties): boolean => properties['sasl.oauthbearer.method']?.toLowerCase() === 'oidc';

function usesUnsignedTokens(properties: Properties): boolean {
  const unsigned = properties['enable.sasl.oauthbearer.unsecure.jwt'] ?? 'false';
  return toggle.safeParse(unsigned).data !== false && !/^f$/i.test(unsigned);
}

/** librdkafka names what OIDC lacks. Whether there is an `auth()` is known only once its module has loaded. */
function tokenComplaintOf(properties: Properties, spell: Spell): string | undefined {
  if (usesOidc(properties) || !usesUnsignedTokens(properties) || 'plugin.library.paths' in properties) return undefined;
  if (/(^| )principal=\S/.test(properties['sasl.oauthbearer.config'] ?? '')) return undefined;
  return `needs a name for its unsigned token: set ${spell('kafka.sasl.oauthbearer.config')}=principal=NAME`;
}
