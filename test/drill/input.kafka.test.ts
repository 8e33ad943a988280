import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, inject, onTestFinished, test } from 'vitest';
import { command } from '../support/command.js';

test.each([
  ['drill --scenario kil', 'Choose from clean-restart, kill'],
  ['drill --max-pause 30', 'write 30s or 30ms'],
  ['drill --members 4 --partitions 3', '--partitions 3 would leave some of 4 workers idle'],
  ['drill --prefix a/b', 'is not a topic name'],
  ['tune --skew 10', 'write it like 10% or 0.1'],
  ['tune --run-my-handler --latency 5ms', "cannot be used with option '--latency"],
  ['tune --run-my-handler', 'KEYLANE_HANDLER is not set'],
])('keylane %s is refused with the remedy', async (line, message) => {
  const run = await command(line.split(' '), { KAFKA_BOOTSTRAP_SERVERS: inject('servers') }).ended;
  expect(run).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining(message) });
});

test.each(['drill', 'tune'])('keylane %s asks for a cluster when none is set', async (name) => {
  const stderr = expect.stringContaining('KAFKA_BOOTSTRAP_SERVERS is not set');
  expect(await command([name]).ended).toMatchObject({ status: 2, stderr });
});

test('the drill names a broker that does not answer', async () => {
  const server = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const servers = `127.0.0.1:${server.address().port}`;
  const run = await command(['drill'], { KAFKA_BOOTSTRAP_SERVERS: servers }).ended;
  expect(run.status).toBe(1);
  expect(run.stderr).toContain(`cannot connect to Kafka at ${servers}`);
  expect(run.stderr).not.toContain('Left on the cluster');
});
