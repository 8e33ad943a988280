import { variableOf, type Findings, type Properties } from './environment.js';
import { toggle } from './values.js';

const CHOICES = 'PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI';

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
  if (mechanism !== 'GSSAPI') return `is not a mechanism that librdkafka has: choose ${CHOICES}`;
  if (hasKerberos(properties)) return undefined;
  return 'needs KAFKA_SASL_KERBEROS_KEYTAB, or KAFKA_SASL_KERBEROS_MIN_TIME_BEFORE_RELOGIN=0 to use a ticket that is there already';
}

function tokenComplaintOf(properties: Properties): string | undefined {
  // librdkafka names what OIDC lacks, and a plugin may bring tokens of its own.
  if (properties['sasl.oauthbearer.method']?.toLowerCase() === 'oidc' || 'plugin.library.paths' in properties) {
    return undefined;
  }
  const unsigned = properties['enable.sasl.oauthbearer.unsecure.jwt'] ?? 'false';
  if (toggle.safeParse(unsigned).data === false || /^f$/i.test(unsigned)) {
    return 'has no source of tokens. Set KAFKA_SASL_OAUTHBEARER_METHOD=oidc with KAFKA_SASL_OAUTHBEARER_TOKEN_ENDPOINT_URL, KAFKA_SASL_OAUTHBEARER_CLIENT_ID and KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET; or, for a test broker, KAFKA_ENABLE_SASL_OAUTHBEARER_UNSECURE_JWT=true';
  }
  if (/(^| )principal=\S/.test(properties['sasl.oauthbearer.config'] ?? '')) return undefined;
  return 'needs a name for its unsigned token: set KAFKA_SASL_OAUTHBEARER_CONFIG=principal=NAME';
}
