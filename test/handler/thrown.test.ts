import { expect, test } from 'vitest';
import { toFailure } from '../../src/handler/failure.js';

class Refusal {
  toString() {
    return 'refused';
  }
}

test.for([
  [{ status: 'error', message: 'card declined' }, 'card declined'],
  [{ statusCode: 400, message: ['no name', 'no price'], error: 'Bad Request' }, 'no name; no price'],
  [{ error: { code: 7, message: 'card declined' } }, 'card declined'],
  [{ errors: [{ message: 'one' }, new Error('two')] }, 'one; two'],
  [{ error: 'invalid_grant', error_description: 'expired' }, 'expired'],
  [Object.assign(Object.create(null), { code: 7 }), expect.stringContaining('{ code: 7 }')],
  [{ status: 502, request: { authorization: 'secret' } }, '{ status: 502, request: [Object] }'],
  [[{ code: 7 }], '[ [Object] ]'],
  [Object.assign(new Error(), { message: { code: 7 } }), '{ code: 7 }'],
  [new AggregateError([new Error('no IPv6'), new Error('no IPv4')]), 'no IPv6; no IPv4'],
  [new Error(), ''],
  [new Refusal(), 'refused'],
  [null, 'null'],
])('a thrown %o has the message %o', ([thrown, message]) => {
  expect(toFailure(thrown).message).toEqual(message);
});

test('an error that has been through JSON keeps its name and stack, and a thrown customer does not', () => {
  const copy = { name: 'CardError', message: 'declined', stack: 'CardError: declined\n    at pay' };
  expect(toFailure(copy)).toEqual({ kind: 'error', ...copy });
  expect(toFailure({ name: 'Ada' }).name).toBe('object');
});

test('a cause that is no error shows its message', () => {
  const { stack } = toFailure(new Error('failed', { cause: { message: 'card declined' } }));
  expect(stack).toMatch(/\nCaused by: card declined$/);
});
