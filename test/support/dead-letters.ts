import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

const TOOLS = new URL('./handler-tools.mjs', import.meta.url).href;

/** As docs/maintaining/formats.md specifies it: the dead letter of this offset, of one of ten keys. */
export const letterOf = (s, topic, offset, keys = 10) => ({
  topic,
  key: `k${offset % keys}`,
  value: `v${offset}`,
  headers: {
    own: String(offset),
    'keylane-id': `id-${offset}`,
    'keylane-topic': s.topic,
    'keylane-partition': '0',
    'keylane-offset': String(offset),
    'keylane-group': s.group,
    'keylane-attempts': '10',
    'keylane-error': 'Error: down',
    'keylane-timestamp': '1700000000000',
  },
});

/** A handler's module, in which `note`, `isOpen` and `sleep` are those of the scenario. */
export function moduleOf(s, code) {
  const file = join(s.dir, 'handler.mjs');
  const tools = `import { toolsOf } from '${TOOLS}'; const { note, isOpen, sleep } = toolsOf(${JSON.stringify(s.dir)});`;
  writeFileSync(file, `${tools}\n${code}`);
  return file;
}
