import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startBroker, stopBroker } from '../../scripts/lib/broker.mjs';
import { freePort } from '../../scripts/lib/ports.mjs';
import { run } from '../../scripts/lib/shell.mjs';
import { sbinPath } from '../../scripts/lib/system.mjs';
import { scenario } from '../support/scenario.js';

const REALM = 'KEYLANE.TEST';

/** MIT's KDC on loopback, with a keytab for the broker and one for the worker. Returns the variables that lead to it. */
async function startKdc(dir) {
  const address = `127.0.0.1:${await freePort()}`;
  const config = join(dir, 'krb5.conf');
  const lines = [
    ...['[libdefaults]', `default_realm = ${REALM}`, 'udp_preference_limit = 1', 'qualify_shortname = ""'],
    ...['dns_lookup_kdc', 'dns_lookup_realm', 'dns_canonicalize_hostname', 'rdns'].map((name) => `${name} = false`),
    ...['[kdcdefaults]', 'kdc_listen = ""', `kdc_tcp_listen = ${address}`],
    ...['[realms]', `${REALM} = {`, `kdc = ${address}`, `database_name = ${dir}/db`],
    ...[`key_stash_file = ${dir}/stash`, '}'],
  ];
  writeFileSync(config, `${lines.join('\n')}\n`);
  const variables = { KRB5_CONFIG: config, KRB5_KDC_PROFILE: config, KRB5CCNAME: `FILE:${dir}/tickets` };
  const env = { ...process.env, ...variables };
  run(sbinPath('kdb5_util'), ['create', '-s', '-P', 'master'], { env });
  for (const [principal, keytab] of Object.entries({ 'kafka/localhost': 'broker', app: 'app' })) {
    run(sbinPath('kadmin.local'), ['addprinc', '-randkey', principal], { env });
    run(sbinPath('kadmin.local'), ['ktadd', '-k', join(dir, `${keytab}.keytab`), principal], { env });
  }
  const kdc = spawn(sbinPath('krb5kdc'), ['-n'], { env, stdio: 'ignore' });
  onTestFinished(() => void kdc.kill('SIGKILL'));
  return variables;
}

test("Kerberos logs in by way of the system's Cyrus SASL", async () => {
  const dir = mkdtempSync(join(tmpdir(), 'keylane-kerberos-'));
  onTestFinished(async () => {
    vi.unstubAllEnvs();
    await stopBroker(join(dir, 'broker'));
    rmSync(dir, { recursive: true });
  });
  const kerberos = await startKdc(dir);
  const port = await freePort();
  vi.stubEnv('JDK_JAVA_OPTIONS', `-Djava.security.krb5.conf=${kerberos.KRB5_CONFIG}`);
  const login = `useKeyTab=true storeKey=true keyTab="${dir}/broker.keytab" principal="kafka/localhost@${REALM}"`;
  const servers = await startBroker(join(dir, 'broker'), (defaults) => ({
    listeners: `${defaults.listeners},KERBEROS://127.0.0.1:${port}`,
    'advertised.listeners': `${defaults.listeners},KERBEROS://localhost:${port}`,
    'listener.security.protocol.map': `${defaults['listener.security.protocol.map']},KERBEROS:SASL_PLAINTEXT`,
    'sasl.kerberos.service.name': 'kafka',
    'listener.name.kerberos.gssapi.sasl.jaas.config': `com.sun.security.auth.module.Krb5LoginModule required ${login};`,
  }));
  const s = await scenario({ servers });
  await s.produce(3);
  const worker = s.worker({
    env: {
      ...kerberos,
      KAFKA_BOOTSTRAP_SERVERS: `SASL_PLAINTEXT://localhost:${port}`,
      KAFKA_BROKER_ADDRESS_FAMILY: 'v4',
      KAFKA_SASL_MECHANISM: 'GSSAPI',
      KAFKA_SASL_KERBEROS_PRINCIPAL: 'app',
      KAFKA_SASL_KERBEROS_KEYTAB: join(dir, 'app.keytab'),
    },
  });
  await s.caughtUp(60_000);
  expect(await worker.stop()).toBe(0);
});
