import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { brokerPid, startBroker, stopBroker } from '../../scripts/lib/broker.mjs';
import { freePort } from '../../scripts/lib/ports.mjs';
import { allow, untilCoordinator } from './admin.js';

/** With the characters that trip up careless quoting. */
export const PASSWORD = 'canary-password $#!';
export const KEY_PASSWORD = 'canary-key-password';
/** Read on topics named t-* and groups named g-*, and Write on topics named out-*. */
const ALLOWED = 'app';
/** Each logs in with PLAIN, and has no ACL until a test gives it one. */
const NEWCOMERS = ['nobody', 'reader', 'driller', 'tuner'];

/**
 * A broker with an authorizer and a listener for each way to connect. The plain listener's anonymous user may do
 * anything, and the others what their ACLs allow. It creates a missing topic for a client that asks it to.
 */
export async function startSecureBroker() {
  const dir = mkdtempSync(join(tmpdir(), 'keylane-secure-'));
  const file = (name) => join(dir, name);
  const stop = async () => {
    await stopBroker(file('broker'));
    rmSync(dir, { recursive: true, force: true });
  };
  try {
    await makeCertificates(dir);
    const protocols = { TLS: 'SSL', MUTUAL: 'SSL', SASL: 'SASL_SSL' };
    const addresses = {};
    for (const name of Object.keys(protocols)) addresses[name] = `127.0.0.1:${await freePort()}`;
    const more = (values, separator) => Object.entries(values).map((pair) => `,${pair.join(separator)}`);
    const login = (module, options = '') => `org.apache.kafka.common.security.${module} required ${options};`;
    const scram = ['SCRAM-SHA-256', 'SCRAM-SHA-512'].flatMap((mechanism) => [
      '--add-scram',
      `${mechanism}=[name=${ALLOWED},password="${PASSWORD}"]`,
    ]);
    const users = [ALLOWED, ...NEWCOMERS].map((name) => `user_${name}="${PASSWORD}"`);
    const servers = await startBroker(
      file('broker'),
      (defaults) => ({
        listeners: defaults.listeners + more(addresses, '://').join(''),
        'listener.security.protocol.map': defaults['listener.security.protocol.map'] + more(protocols, ':').join(''),
        'ssl.keystore.type': 'PEM',
        'ssl.keystore.location': file('broker.both'),
        'ssl.truststore.type': 'PEM',
        'ssl.truststore.location': file('ca.pem'),
        'ssl.principal.mapping.rules': 'RULE:^CN=(.*)$/$1/',
        'listener.name.mutual.ssl.client.auth': 'required',
        'listener.name.sasl.sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER',
        'listener.name.sasl.plain.sasl.jaas.config': login('plain.PlainLoginModule', users.join(' ')),
        'listener.name.sasl.oauthbearer.sasl.jaas.config': login(
          'oauthbearer.OAuthBearerLoginModule',
          'unsecuredLoginStringClaim_sub="broker"',
        ),
        // A session then ends with its token, and the broker drops a connection that has not logged in again.
        'listener.name.sasl.oauthbearer.connections.max.reauth.ms': 3_600_000,
        'listener.name.sasl.scram-sha-256.sasl.jaas.config': login('scram.ScramLoginModule'),
        'listener.name.sasl.scram-sha-512.sasl.jaas.config': login('scram.ScramLoginModule'),
        'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
        'auto.create.topics.enable': true,
        'super.users': 'User:ANONYMOUS',
      }),
      { formatArgs: scram },
    );
    await allow(servers, ALLOWED, ['Read'], { topic: 't-', group: 'g-' });
    await allow(servers, ALLOWED, ['Write'], { topic: 'out-' });
    await untilCoordinator(servers);
    const signal = (name) => process.kill(brokerPid(file('broker')), name);
    return { servers, addresses, file, allow: allow.bind(null, servers), signal, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** `ca` signs `broker` and `app`. `other-ca` signs `stranger`, and nobody trusts it. */
async function makeCertificates(dir) {
  const openssl = (line) => promisify(execFile)('openssl', line.split(' '), { cwd: dir });
  const make = (name, more = '') =>
    openssl(
      `req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem${more}`,
    );
  const signedBy = (ca) => ` -CA ${ca}.pem -CAkey ${ca}.key -addext basicConstraints=CA:FALSE`;
  await Promise.all([make('ca'), make('other-ca')]);
  await make('broker', `${signedBy('ca')} -addext subjectAltName=IP:127.0.0.1`);
  await make(ALLOWED, signedBy('ca'));
  await make('stranger', signedBy('other-ca'));
  await openssl(`pkcs8 -topk8 -in ${ALLOWED}.key -out locked.key -passout pass:${KEY_PASSWORD}`);
  const read = (name) => readFileSync(join(dir, name), 'utf8');
  writeFileSync(join(dir, 'broker.both'), read('broker.key') + read('broker.pem'));
  writeFileSync(join(dir, 'password'), `${PASSWORD}\n`);
}
