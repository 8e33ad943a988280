/** Certificates and keys as they are pasted. No message here quotes the text, which may be a key. */
import { createPrivateKey, X509Certificate } from 'node:crypto';

export type PemKind = 'certificate' | 'private key';

const KINDS: Record<PemKind, { label: RegExp; parse: (pem: string) => unknown; labels: string[] }> = {
  certificate: { label: /CERTIFICATE$/, parse: (pem) => new X509Certificate(pem), labels: ['CERTIFICATE'] },
  'private key': {
    label: /PRIVATE KEY$/,
    // An encrypted key is opened by librdkafka, which has its password.
    parse: (pem) => /^(-----BEGIN |Proc-Type: 4,)ENCRYPTED/m.test(pem) || createPrivateKey(pem),
    labels: ['PRIVATE KEY', 'RSA PRIVATE KEY', 'EC PRIVATE KEY'],
  },
};

const BEGIN = '-----BEGIN';
const BLOCK = /-----BEGIN\s+([A-Z0-9\s]+)-----(.*?)-----END\s[A-Z0-9\s]+-----/gs;
/** The headers of a key in OpenSSL's old encryption. With no line ends, only the cipher tells where they end. */
const ENCRYPTION = /^Proc-Type:4,ENCRYPTEDDEK-Info:((?:DES|BF|IDEA)[\w-]*,[\dA-F]{16}|[\w-]+,[\dA-F]{32})/i;

/** The blocks of that kind, as OpenSSL writes them. An error's message goes on from the variable. */
export function readPem(typed: string, kind: PemKind): string | Error {
  const { label: wanted, labels } = KINDS[kind];
  const plain = unescaped(typed);
  const text = plain.includes(BEGIN) ? plain : unescaped(Buffer.from(plain, 'base64').toString());
  if (!text.includes(BEGIN)) {
    const body = plain.replace(/["']/g, '');
    const bare = labels.map((label) => blockOf(label, body)).find((pem) => parses(pem, kind));
    return bare ?? new Error(`holds no ${kind} in PEM: paste all of it, from ${BEGIN} to the end of its END line`);
  }
  const blocks = [...text.matchAll(BLOCK)].map(([, label, body]) => ({ label: label.replace(/\s+/g, ' '), body }));
  if (blocks.length < text.split(BEGIN).length - 1) {
    return new Error('is cut short: a BEGIN line has no END line. In a .env file, put quotes around all of its lines');
  }
  const found = blocks.filter(({ label }) => wanted.test(label)).map(({ label, body }) => blockOf(label, body));
  if (found.length === 0) return new Error(`holds no ${kind}, but something else in PEM: look for a swapped setting`);
  const damaged = found.findIndex((pem) => !parses(pem, kind));
  return damaged < 0 ? found.join('') : new Error(`is damaged in ${kind} ${damaged + 1}: paste it again`);
}

/** Whether the text has lines as OpenSSL needs them. */
export function isLaidOut(text: string): boolean {
  return /^\uFEFF?-----BEGIN [A-Z0-9 ]+-----[ \r]*\n\S/m.test(text);
}

/** Undoes JSON, shells, URLs and UTF-16. None of their marks is in base64's alphabet, so nothing real is lost. */
function unescaped(text: string): string {
  return text
    .replaceAll('\0', '')
    .replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)))
    .replace(/\\+[nrt]/g, '\n')
    .replaceAll('\\', '');
}

function blockOf(label: string, body: string): string {
  const packed = body.replace(/\s/g, '');
  const [headers = '', cipher] = ENCRYPTION.exec(packed) ?? [];
  const preamble = cipher ? `Proc-Type: 4,ENCRYPTED\nDEK-Info: ${cipher}\n\n` : '';
  const lines = packed.slice(headers.length).replace(/.{1,64}/g, '$&\n');
  return `${BEGIN} ${label}-----\n${preamble}${lines}-----END ${label}-----\n`;
}

function parses(pem: string, kind: PemKind): boolean {
  try {
    KINDS[kind].parse(pem);
    return true;
  } catch {
    return false;
  }
}
