/** The properties that say where and how to connect, which make sense only together. */
import { existsSync, readFileSync, statSync } from 'node:fs';
import { EXAMPLE_BROKERS, PROTOCOLS, readBrokers } from './brokers.js';
import type { Findings } from './findings.js';
import type { Properties } from './properties.js';
import { checkLogin } from './login.js';
import { isLaidOut, readPem, type PemKind } from './pem.js';

export const notAPath = ({ spelling }: Findings): string =>
  `must be the path of a file. For the text itself, end the name in ${spelling === 'variable' ? '_PEM' : '.pem'}`;
const SERVERS = 'bootstrap.servers';
const SERVERS_ALIAS = 'metadata.broker.list';
/** What other programs and hosts call it. */
const FOREIGN_NAMES = /^(bootstrap(\.server)?|brokers?(\.list|\.urls?)?|servers?|urls?|hosts?)$/;

/** Checks `properties`, and rewrites them as librdkafka needs them. `named` has the refused and unknown ones too. */
export function settleConnection(properties: Properties, named: readonly string[], findings: Findings): void {
  const { spell } = findings;
  const protocol = settleBrokers(properties, named, findings);
  // With no protocol to go by, any further complaint could be a false one.
  if (protocol === undefined) return;
  const [tls, sasl] = [protocol.endsWith('SSL'), protocol.startsWith('SASL')];
  const warnOfUnused = (prefix: string, consequence: string): void => {
    const unused = Object.keys(properties).filter((name) => name.startsWith(prefix));
    if (unused.length === 0) return;
    findings.warnings.push(
      `${unused.map((name) => spell(`kafka.${name}`)).join(', ')}: ignored, because ${spell('kafka.security.protocol')} is ${protocol}. ${consequence}`,
    );
  };
  if (!tls) warnOfUnused('ssl.', 'The connection is not encrypted: for TLS, set it to SSL or SASL_SSL');
  if (!sasl) warnOfUnused('sasl.', 'To log in, set it to SASL_SSL, or to SASL_PLAINTEXT if the broker has no TLS');
  if (sasl) checkLogin(properties, findings);
  for (const name of Object.keys(properties).filter((each) => (each.startsWith('ssl.') ? tls : sasl))) {
    if (name.endsWith('.pem')) settlePem(properties, name, findings);
    else if (/^ssl\.(ca|certificate|key)\.location$/.test(name)) settlePemFile(properties, name, findings);
  }
  const has = (part: string): boolean => named.some((name) => name.startsWith(`ssl.${part}.`));
  if (tls && has('certificate') && !has('key') && !has('keystore') && !has('engine')) {
    findings.warnings.push(
      `The client's certificate goes unused without its key: set ${spell('kafka.ssl.key.location')} or ${spell('kafka.ssl.key.pem')}. The broker's authority belongs in ${spell('kafka.ssl.ca.location')} or ${spell('kafka.ssl.ca.pem')}`,
    );
  }
}

/** Returns the security protocol, which a scheme may have chosen. */
function settleBrokers(properties: Properties, named: readonly string[], findings: Findings): string | undefined {
  const { spell } = findings;
  const name = [SERVERS, SERVERS_ALIAS].find((each) => each in properties);
  if (name === undefined) {
    const foreign = named.find((each) => FOREIGN_NAMES.test(each));
    const advice = foreign
      ? `give it the value of ${spell(`kafka.${foreign}`)}`
      : `name one or more brokers, like ${EXAMPLE_BROKERS}`;
    findings.problems.push(`${spell('kafka.bootstrap.servers')} is not set: ${advice}`);
    return undefined;
  }
  const typed = properties[name];
  if ((properties[SERVERS_ALIAS] ?? typed) !== typed) {
    findings.warnings.push(
      `${spell('kafka.metadata.broker.list')} is ignored, because ${spell('kafka.bootstrap.servers')} is set: keep one`,
    );
  }
  delete properties[SERVERS_ALIAS];
  const refuse = (complaint: string): undefined => void findings.reject(spell(`kafka.${name}`), typed, complaint);
  const brokers = readBrokers(typed, spell);
  if (brokers instanceof Error) return refuse(brokers.message);
  const { servers, protocols, scheme } = brokers;
  properties[SERVERS] = servers;

  const wantsLogin = Object.keys(properties).some((each) => each.startsWith('sasl.'));
  const implied = protocols.find((each) => each.startsWith('SASL') === wantsLogin) ?? protocols[0];
  if ('security.protocol' in properties) {
    const protocol = properties['security.protocol'].toUpperCase();
    if (protocols.includes(protocol)) return protocol;
    return refuse(
      `contradicts ${spell('kafka.security.protocol')}=${protocol}: write ${spell('kafka.security.protocol')}=${implied}, or leave out ${scheme}://`,
    );
  }
  if (named.includes('security.protocol')) return undefined;
  if (protocols.length === PROTOCOLS.length) return 'PLAINTEXT';
  return (properties['security.protocol'] = implied);
}

const kindOf = (name: string): PemKind => (name.includes('.key.') ? 'private key' : 'certificate');

function settlePem(properties: Properties, name: string, findings: Findings): void {
  const typed = properties[name];
  const pem = readPem(typed, kindOf(name));
  if (!(pem instanceof Error)) return void (properties[name] = pem);
  const { spell, spelling } = findings;
  const isPath = /^\S+\.\w{3}$/.test(typed) || existsSync(typed);
  const forPath = spell(`kafka.${spelling === 'variable' ? `${name}.file` : name.replace(/pem$/, 'location')}`);
  findings.reject(
    spell(`kafka.${name}`),
    typed,
    isPath ? `must be the text itself. A path goes in ${forPath}` : pem.message,
  );
}

/** A mounted secret may have been pasted too. Any other trouble with the file is librdkafka's to report. */
function settlePemFile(properties: Properties, name: string, findings: Findings): void {
  const path = properties[name];
  // Base64, where a path belongs.
  if (/^["']?[A-Za-z0-9+/=\s\\]{100,}["']?$/.test(path) && !existsSync(path)) {
    return findings.reject(findings.spell(`kafka.${name}`), '***', notAPath(findings));
  }
  const inline = name.replace(/location$/, 'pem');
  const text = textOf(path);
  if (text === undefined || isLaidOut(text) || inline in properties) return;
  const pem = readPem(text, kindOf(name));
  if (pem instanceof Error) return;
  properties[inline] = pem;
  delete properties[name];
}

function textOf(path: string): string | undefined {
  try {
    return statSync(path).isFile() ? readFileSync(path, 'utf8') : undefined;
  } catch {
    return undefined;
  }
}
