import { expect, test } from 'vitest';
import { heapFlagWarnings } from '../../src/config/heap-flags.js';

const HEAP = 64 * 2 ** 20;

test.for([
  ['--enable-source-maps  "--max_old-space_size=512"', [], '--max_old-space_size=512 in NODE_OPTIONS'],
  ['--max-old-space-size-percentage 50', [], '--max-old-space-size-percentage in NODE_OPTIONS'],
  [undefined, ['-max-heap-size=512'], "-max-heap-size=512 in Node's command line"],
  ['--max-old-space-size=512', ['--max_old_space_size=256'], "--max_old_space_size=256 in Node's command line"],
])('the flag that counts is named, of %s and %s', ([nodeOptions, execArgv, named]) => {
  expect(heapFlagWarnings(HEAP, nodeOptions, execArgv)).toEqual([
    expect.stringMatching(`^${named} .*KEYLANE_WORKER_HEAP_BYTES \\(64MiB\\)`),
  ]);
});

test('nothing is said unless two limits compete', () => {
  expect(heapFlagWarnings(undefined, '--max-old-space-size=512', [])).toEqual([]);
  expect(heapFlagWarnings(HEAP, '--max-old-space-size=512', ['--max-old-space-size=0'])).toEqual([]);
  expect(heapFlagWarnings(HEAP, '--max-http-header-size=512', ['--max-semi-space-size=8'])).toEqual([]);
});
