import { expect, test } from 'vitest';
import { TroubledKeys } from '../../../src/core/lanes/troubled-keys.js';

test('keys that end in the same bits are troubled, recover and expire each by itself', () => {
  const keys = new TroubledKeys();
  const alike = [7, 2 ** 47 + 7, 7 - 2 ** 40, 2 ** 32 + 7];
  const known = () => alike.map((key) => keys.lastCallMs(key));
  for (const i of [0, 1, 1, 2]) keys.noteFailure(alike[i], 10 + i, true, 1000 * i);
  keys.remove(alike[3]);
  expect(known()).toEqual([10, 11, 12, undefined]);
  keys.remove(alike[1]);
  keys.remove(alike[1]);
  keys.expire(600_000);
  expect(known()).toEqual([undefined, undefined, 12, undefined]);
});
