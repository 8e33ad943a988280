import { createRequire } from 'node:module';

const PEERS = {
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
    throw new Error(`${format} needs ${peer}, which cannot be loaded: ${remedy}`, { cause });
  }
  // Another package may have brought an older one, which would decode differently.
  throw new Error(`${format} needs ${peer} ${major}, not ${version}: ${remedy}`);
}
