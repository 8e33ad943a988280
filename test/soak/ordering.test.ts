import { test } from 'vitest';
import { expectOrderedFlow } from '../support/ordered-flow.js';

test('a million keyed records pass through two threads with no loss, reordering or overlap', () =>
  expectOrderedFlow(1_000_000));
