import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { addonPath } from '../../src/kafka/addon.js';

const LOADS_FOR_EVER = `
  const { parentPort, workerData } = require('node:worker_threads');
  parentPort.postMessage('loading');
  for (;;) process.dlopen({ exports: {} }, workerData);`;

test('a thread that is stopped while it loads the addon does not abort the process', () => {
  const program = `(async () => {
    for (let i = 0; i < 20; i++) {
      const thread = new worker_threads.Worker(${JSON.stringify(LOADS_FOR_EVER)}, { eval: true, workerData: process.argv[1] });
      await events.once(thread, 'message');
      await timers.promises.setTimeout(i);
      await thread.terminate();
    }
  })()`;
  const { stderr, status } = spawnSync(process.execPath, ['-e', program, addonPath], { encoding: 'utf8' });
  expect({ stderr, status }).toEqual({ stderr: '', status: 0 });
});
