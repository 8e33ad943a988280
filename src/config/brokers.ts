/** Brokers as consoles print them. librdkafka only logs an address that it cannot read, and then waits for ever. */
import { isIPv6 } from 'node:net';
import { SPELL } from '../protocol/spelling.js';
import { splitList } from './lists.js';
import { PLACEHOLDER } from './values.js';

export const PROTOCOLS = ['PLAINTEXT', 'SSL', 'SASL_PLAINTEXT', 'SASL_SSL'];
export const EXAMPLE_BROKERS = 'kafka-1:9092,kafka-2:9092';
const DEFAULT_PORT = '9092';

/** The security protocols that each scheme goes with. */
const SCHEMES: [RegExp, string[]][] = [
  [/^(|kafka|tcp|http)$/, PROTOCOLS],
  [/^(kafka\+(ssl|tls)|kafkas|tls|https)$/, ['SSL', 'SASL_SSL']],
  ...PROTOCOLS.map((name): [RegExp, string[]] => [new RegExp(`^${name.replace('_', '[_+-]')}$`, 'i'), [name]]),
];

/** librdkafka ignores a path, but one with a colon is more likely the next broker. */
const ADDRESS = /^(?:\[(?<inBrackets>[^\]]+)\]|(?<name>[\w.-]*))(?::(?<port>\w*))?(?:\/[^:\s]*)?$/;

export interface Brokers {
  /** host:port,host:port */
  servers: string;
  /** The security protocols that every scheme in the list goes with. */
  protocols: string[];
  /** The scheme that rules the others out, as it was typed. */
  scheme: string;
}

/** An error's message goes on from the setting and its value. */
export function readBrokers(typed: string, spell = SPELL.variable): Brokers | Error {
  if (PLACEHOLDER.test(typed)) return new Error('has a placeholder that was not expanded: write the address itself');
  // First, because the other messages quote what they refuse.
  if (/[@=]/.test(typed)) {
    return new Error(
      `holds more than addresses like ${EXAMPLE_BROKERS}. A login belongs in ${spell('kafka.sasl.username')} and ${spell('kafka.sasl.password')}, and TLS in ${spell('kafka.security.protocol')}`,
    );
  }
  const servers = new Set<string>();
  let protocols = PROTOCOLS;
  let deciding = '';
  const entries = splitList(typed).flatMap(splitList);
  for (const entry of entries) {
    if (entry.startsWith(':') && !isIPv6(entry) && entries.length > 1) {
      return new Error(`has "${entry}", a port with no host: write each broker like kafka-1:9092, with no space`);
    }
    const [, scheme = '', rest = entry] = /^([\w+.-]+):\/\/(.*)$/s.exec(entry) ?? [];
    const address = addressOf(rest, /^https?$/i.test(scheme));
    if (address instanceof Error) return new Error(`has "${entry}", which ${address.message}`);
    servers.add(address);
    const allowed = SCHEMES.find(([spelling]) => spelling.test(scheme.toLowerCase()))?.[1];
    if (!allowed) {
      return new Error(
        `has ${scheme}://, which does not say how to connect: write ${address}, and set ${spell('kafka.security.protocol')} to one of ${PROTOCOLS.join(', ')}`,
      );
    }
    const left = protocols.filter((each) => allowed.includes(each));
    if (left.length === 0)
      return new Error(`mixes ${deciding}:// and ${scheme}://: keep the addresses of one listener`);
    if (left.length < protocols.length) deciding = scheme;
    protocols = left;
  }
  if (servers.size === 0) return new Error(`names no broker: write it like ${EXAMPLE_BROKERS}`);
  return { servers: [...servers].join(','), protocols, scheme: deciding };
}

function addressOf(text: string, isWebAddress: boolean): string | Error {
  if (isIPv6(text)) {
    const [, host = '', port] = /^(.*):(\d{4,5})$/.exec(text) ?? [];
    if (!isIPv6(host)) return `[${text}]:${DEFAULT_PORT}`;
    return new Error(`may or may not end in a port: write [${host}]:${port}, or [${text}]:${DEFAULT_PORT}`);
  }
  const { inBrackets, name, port }: Partial<Record<string, string>> = ADDRESS.exec(text)?.groups ?? {};
  const host = inBrackets && isIPv6(inBrackets) ? `[${inBrackets}]` : name;
  if (host === undefined || (host === '' && port === undefined)) {
    return new Error(`is not an address: write brokers like ${EXAMPLE_BROKERS}`);
  }
  if (port === undefined) {
    if (isWebAddress) return new Error(`has no port, and may be a web page: name the broker, like ${host}:9092`);
    if (/^\d+$|\.\d{4,5}$/.test(host)) return new Error('is not an address: join host and port like host:9092');
  } else if (!/^\d+$/.test(port) || Number(port) < 1 || Number(port) > 65_535) {
    return new Error('needs a port from 1 to 65535 after its colon, like 9092');
  }
  // An empty host is librdkafka's way to say localhost.
  return `${host || 'localhost'}:${port ?? DEFAULT_PORT}`;
}
