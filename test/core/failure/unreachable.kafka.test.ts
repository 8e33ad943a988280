import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test } from 'vitest';
import { freePort } from '../../../scripts/lib/ports.mjs';
import { deadLetters } from '../../support/read-topic.js';
import { noFaults, scenario, until } from '../../support/scenario.js';

async function listen(port) {
  const server = createServer((_, response) => response.end()).listen(port, '127.0.0.1');
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, 'listening');
  return port;
}

const calling = async ({ key }, _, { args }) => {
  const port = args.ports[key] ?? args.ports.others;
  if (args.client === 'fetch') return void (await (await fetch(`http://127.0.0.1:${port}/`)).text());
  const socket = process.getBuiltinModule('node:net').connect(port, '127.0.0.1');
  await new Promise((resolve, reject) => socket.on('connect', resolve).on('error', reject));
  socket.destroy();
};

test.each(['fetch', 'net'])('while %s cannot connect and nothing succeeds, no attempt is used', async (client) => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 3 });
  const port = await freePort();
  await s.produce(9, { keys: 3 });
  const worker = s.worker({ env: dead.env, args: { client, ports: { others: port } }, handle: calling });
  await until(
    'far more failures than attempts',
    () => [0, 1, 2].every((offset) => s.events('fail', { offset }).length >= 15) || s.events('fail', { offset: 3 })[0],
  );
  expect(await dead.offsets()).toEqual([]);
  // Too few keys fail for that.
  expect(worker.events('outage')).toEqual([]);

  await listen(port);
  await s.caughtUp();
  expect(await dead.offsets()).toEqual([]);
  expect(await s.faults()).toEqual(noFaults());
});

test('a key that cannot connect while others succeed is dead-lettered', async () => {
  const s = await scenario();
  const dead = await deadLetters(s, { attempts: 3 });
  const ports = { others: await listen(await freePort()), gone: await freePort() };
  await s.produce(1, { make: () => ({ key: 'gone' }) });
  const traffic = s.traffic(50, { keys: 3 });
  s.worker({ env: dead.env, args: { client: 'fetch', ports }, handle: calling });
  await until('the commit to pass it', async () => (await s.committed())[0] > 0);
  await traffic.stop();
  await s.caughtUp();
  expect((await dead.read()).map(({ text }) => text)).toMatchObject([
    { 'keylane-offset': '0', 'keylane-attempts': '3' },
  ]);
  expect(s.events('finish')).toHaveLength((await s.ends())[0] - 1);
});
