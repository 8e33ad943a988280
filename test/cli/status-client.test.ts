import { expect, test } from 'vitest';
import { statusUrl } from '../../src/cli/status-client.js';

test.each([
  ['9000', 'http://127.0.0.1:9000/status'],
  [':9000', 'http://127.0.0.1:9000/status'],
  ['0.0.0.0:9000', 'http://127.0.0.1:9000/status'],
  ['[::]:9000', 'http://[::1]:9000/status'],
  ['[::1]', 'http://[::1]:9464/status'],
  ['worker', 'http://worker:9464/status'],
  ['worker:80', 'http://worker/status'],
  ['worker:9000/', 'http://worker:9000/status'],
  ['HTTP://Worker:9000/status/', 'http://worker:9000/status'],
  ['https://ops.example/orders/metrics', 'https://ops.example/orders/status'],
])('the address %s is read as %s', (typed, url) => {
  expect(String(statusUrl(typed))).toBe(url);
});

test.each([
  ['off', 'KEYLANE_HTTP_ADDRESS is off'],
  ['worker:99999', 'write it like'],
  ['kafka://broker:9092', 'write it like'],
  ['http://me:secret@worker', /^the URL has a user name or a password: leave them out$/],
])('the address %s is refused', (typed, message) => {
  expect(statusUrl(typed).message).toMatch(message);
});
