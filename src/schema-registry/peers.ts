import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { RetryLaterError } from '../handler/errors.js';

const PEERS = {
  avsc: { format: 'Avro', major: 5 },
  protobufjs: { format: 'Protobuf', major: 8 },
  ajv: { format: 'JSON Schema', major: 8 },
};

type Peer = keyof typeof PEERS;

/** Not `import()`: Jest refuses that in CommonJS. */
export function loadPeer<Module>(peer: Peer, path = ''): Module {
  const { format, major } = PEERS[peer];
  const remedy = `run npm install ${peer}@${major}, and restart`;
  const load = createRequire(import.meta.url);
  let version: string;
  try {
    ({ version } = load(`${peer}/package.json`) as { version: string });
    if (parseInt(version) >= major) return load(peer + path) as Module;
  } catch (cause) {
    throw new RetryLaterError(`decoding ${format} needs ${peer}, which cannot be loaded: ${remedy}`, { cause });
  }
  // Another package may have brought an older one, which would decode differently.
  throw new RetryLaterError(`decoding ${format} needs ${peer} ${major}, not ${version}: ${remedy}`);
}

export function readPeerFile(peer: Peer, path: string): string {
  return readFileSync(createRequire(import.meta.url).resolve(`${peer}/${path}`), 'utf8');
}
