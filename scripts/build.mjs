// Compiles the native code for this machine: `keylane build`, and an install from a git URL. It imports no package.
import { main } from './lib/shell.mjs';
import { buildLocally, fetchAll } from './native/local.mjs';

await main(async () => {
  console.error('Compiling librdkafka, node-rdkafka and the addon');
  await fetchAll();
  await buildLocally();
});
