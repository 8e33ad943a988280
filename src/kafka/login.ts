/** What a client needs in order to log in, beyond its properties. */
import type { Token } from '../protocol/token.js';
import { addon, type NativeClient } from './addon.js';

export interface TokenFeed {
  /** Gives the present token, if there is one, and each later one. It returns what ends that. */
  follow(follower: (token: Token) => void): () => void;
}

const LIBRARIES = {
  curl: { way: 'OIDC', name: 'libcurl 7.62 or later', run: 'libcurl4', build: 'libcurl4-openssl-dev' },
  sasl: { way: 'Kerberos', name: 'Cyrus SASL', run: 'libsasl2-modules-gssapi-mit', build: 'libsasl2-dev' },
};

/** Call what it returns before the client is detached. */
export function feedTokens(client: NativeClient, feed: TokenFeed | undefined): () => void {
  // librdkafka refuses only a token that has expired meanwhile. The client then waits for the next.
  const give = ({ token, expiresAtMs, principal, extensions }: Token): void =>
    void client.setToken(token, expiresAtMs, principal, extensions);
  return feed?.follow(give) ?? (() => undefined);
}

/** Loads the system's libraries that these properties need, before a client is made from them. It throws if it cannot. */
export function loadLoginLibraries(properties: Record<string, string | undefined>): void {
  const mechanism = properties['sasl.mechanism'] ?? properties['sasl.mechanisms'] ?? 'GSSAPI';
  if (!/^sasl/i.test(properties['security.protocol'] ?? '')) return;
  if (mechanism === 'GSSAPI') load('sasl');
  if (mechanism === 'OAUTHBEARER' && /^oidc$/i.test(properties['sasl.oauthbearer.method'] ?? '')) load('curl');
}

function load(library: keyof typeof LIBRARIES): void {
  const { way, name, run, build } = LIBRARIES[library];
  const state = addon.loadLibrary(library);
  if (state === 'missing') throw new Error(`${way} needs ${name}, which is not installed. On Debian that is ${run}`);
  if (state === 'not-built-for') {
    throw new Error(`this build has no ${way}: install the headers (${build} on Debian), and run "npx keylane build"`);
  }
}
