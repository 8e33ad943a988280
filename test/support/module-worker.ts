import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

const TOOLS = new URL('./handler-tools.mjs', import.meta.url).href;

/** Starts a worker whose default export is what `make` returns. It is copied as text, and gets handler-tools.mjs. */
export function moduleWorker(s, make, { env = {}, args = {} } = {}) {
  const file = join(s.dir, `module-${s.workers.length}.mjs`);
  const tools = `toolsOf(${JSON.stringify(s.dir)}, ${JSON.stringify({ topic: s.topic, ...args })})`;
  writeFileSync(file, `import { toolsOf } from '${TOOLS}';\nexport default (${make})(${tools});\n`);
  return s.worker({ env: { KEYLANE_HANDLER: file, ...env } });
}
