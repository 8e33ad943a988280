import { variableOf, type Findings, type Properties } from './environment.js';
import { toggle } from './values.js';

const CHOICES = 'PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI';

export const NO_TOKENS =
  'KAFKA_SASL_MECHANISM=OAUTHBEARER has no source of tokens. Give the handler an auth(), or name a module that exports one in KEYLANE_AUTH; or set KAFKA_SASL_OAUTHBEARER_METHOD=oidc with KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL, KAFKA_SASL_OAUTHBEARER_CLIENT_ID and KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET; or, for a test broker, KAFKA_ENABLE_SASL_OAUTHBEARER_UNSECURE_JWT=true';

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
  const name = ['sasl.mechanism', 'sasl.mechanisms'].find((each) => each in properties);
  if (name !== undefined) {
    const complaint = complaintOf(properties[name], properties);
    if (complaint) findings.reject(variableOf(name), properties[name], complaint);
  } else if (!hasKerberos(properties)) {
    // librdkafka's default is GSSAPI.
    findings.problems.push(
      `KAFKA_SASL_MECHANISM is not set: choose ${CHOICES}. For brokers that want no login, take SASL out of KAFKA_SECURITY_PROTOCOL and of the scheme in KAFKA_BOOTSTRAP_SERVERS`,
    );
  }
}

const hasKerberos = (properties: Properties): boolean =>
  Object.keys(properties).some((name) => name.startsWith('sasl.kerberos.'));

function complaintOf(mechanism: string, properties: Properties): string | undefined {
  if (/^(PLAIN|SCRAM-SHA-(1|256|512))$/.test(mechanism)) {
    const missing = ['sasl.username', 'sasl.password'].filter((name) => !(name in properties));
    return missing.length > 0 ? `needs ${missing.map(variableOf).join(' and ')}` : undefined;
  }
  if (mechanism === 'OAUTHBEARER') return tokenComplaintOf(properties);
  if (mechanism === 'AWS_MSK_IAM')
    return `is the Java client's: choose OAUTHBEARER, with the auth() of docs/cloud.md; or ${CHOICES}`;
  if (mechanism !== 'GSSAPI') return `is not a mechanism that librdkafka has: choose ${CHOICES}`;
  if (hasKerberos(properties)) return undefined;
  return 'needs KAFKA_SASL_KERBEROS_KEYTAB, or KAFKA_SASL_KERBEROS_MIN_TIME_BEFORE_RELOGIN=0 to use a ticket that is there already';
}

const usesOidc = (properties: Properties): boolean => properties['sasl.oauthbearer.method']?.toLowerCase() === 'oidc';

function usesUnsignedTokens(properties: Properties): boolean {
  const unsigned = properties['enable.sasl.oauthbearer.unsecure.jwt'] ?? 'false';
  return toggle.safeParse(unsigned).data !== false && !/^f$/i.test(unsigned);
}

/** librdkafka names what OIDC lacks. Whether there is an `auth()` is known only once its module has loaded. */
function tokenComplaintOf(properties: Properties): string | undefined {
  if (usesOidc(properties) || !usesUnsignedTokens(properties) || 'plugin.library.paths' in properties) return undefined;
  if (/(^| )principal=\S/.test(properties['sasl.oauthbearer.config'] ?? '')) return undefined;
  return 'needs a name for its unsigned token: set KAFKA_SASL_OAUTHBEARER_CONFIG=principal=NAME';
}
