import { once } from 'node:events';
import { connect } from 'node:net';
import { expect, test } from 'vitest';
import { freePort } from '../../scripts/lib/ports.mjs';
import { toFailure } from '../../src/handler/failure.js';
import { PermanentError } from '../../src/handler/index.js';

const coded = (code, more = {}) => Object.assign(new Error('it failed'), { code, ...more });
const wrapped = (cause) => new Error('the call failed', { cause });

test('what fetch and net throw at a closed port is a failure to connect', async () => {
  const port = await freePort();
  const ofFetch = await fetch(`http://127.0.0.1:${port}/`).catch((error) => error);
  const [ofNet] = await once(connect(port, '127.0.0.1'), 'error');
  expect(toFailure(ofFetch)).toMatchObject({ kind: 'error', name: 'TypeError', unreachable: true });
  expect(toFailure(ofNet)).toMatchObject({ kind: 'error', unreachable: true });
});

test.each([
  ['a name that is not found', coded('ENOTFOUND')],
  ['a resolver that does not answer', coded('EAI_AGAIN')],
  ['no route', coded('EHOSTUNREACH')],
  ["fetch's timeout for connecting", wrapped(coded('UND_ERR_CONNECT_TIMEOUT'))],
  ['a timeout in connect', coded('ETIMEDOUT', { syscall: 'connect' })],
  ['a cause under three wrappers', wrapped(wrapped(wrapped(coded('ECONNREFUSED'))))],
  ['a list of addresses', wrapped(new AggregateError([new Error('other'), coded('ECONNREFUSED')]))],
  ['an error that has been through JSON', { message: 'refused', code: 'ECONNREFUSED' }],
])('%s is one too', (_, thrown) => {
  expect(toFailure(thrown).unreachable).toBe(true);
});

test.each([
  ['a reset, which the record can cause', coded('ECONNRESET', { syscall: 'read' })],
  ['a timeout after connecting', coded('ETIMEDOUT', { syscall: 'read' })],
  ['a message that only quotes a code', new Error('ECONNREFUSED')],
  ['a string', 'ECONNREFUSED'],
  ['null', null],
])('%s is not', (_, thrown) => {
  expect(toFailure(thrown)).not.toHaveProperty('unreachable');
});

test('an error that lists itself is still described', () => {
  const error = new Error('round');
  Object.assign(error, { cause: error, errors: Array(1000).fill(error) });
  expect(toFailure(error)).toMatchObject({ name: 'Error', message: 'round' });
  expect(toFailure(error)).not.toHaveProperty('unreachable');
});

test('a PermanentError stays permanent, whatever caused it', () => {
  expect(toFailure(new PermanentError('gone', { cause: coded('ENOTFOUND') })).kind).toBe('permanent');
});
