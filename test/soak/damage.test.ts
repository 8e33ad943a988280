import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startBroker, stopBroker } from '../../scripts/lib/broker.mjs';
import { AT, CODECS, readerBehindProxy } from '../support/batches.js';
import { expectDamageCaught } from '../support/damage.js';
import { range } from '../support/ownership.js';
import { scenario } from '../support/scenario.js';

test.each(CODECS)('no change to any one byte of a batch or a marker loses or alters a record (%s)', async (codec) => {
  const masks = [...range(0, 8).map((bit) => 1 << bit), 0xff];
  const tried = await expectDamageCaught(codec, (length) =>
    range(0, length).flatMap((at) => masks.map((mask) => [at, mask])),
  );
  console.log(`${codec}: ${tried} changes`);
  expect(tried).toBeGreaterThan(4000);
});

test("no flipped bit of a batch in the broker's segment file loses or alters a record", async () => {
  const dir = mkdtempSync(join(tmpdir(), 'keylane-damage-'));
  onTestFinished(() => stopBroker(dir));
  const s = await scenario({ servers: await startBroker(dir) });
  for (const offset of range(0, 12)) await s.produce(1, { make: () => ({ key: 'k', value: `pay=${offset + 100}` }) });
  const all = range(0, 12).map((offset) => [offset, `pay=${offset + 100}`]);
  const file = join(dir, 'data', `${s.topic}-0`, `${'0'.repeat(20)}.log`);
  const sound = readFileSync(file);
  const batchBytes = AT.epoch + sound.readInt32BE(AT.length);
  const { read } = await readerBehindProxy(s);
  for (const bit of range(8 * 6 * batchBytes, 8 * 7 * batchBytes)) {
    const damaged = Buffer.from(sound);
    damaged[bit >> 3] ^= 1 << (bit & 7);
    writeFileSync(file, damaged, { flag: 'r+' });
    const what = `bit ${bit % (8 * batchBytes)}`;
    expect(await read(0, 12), what).toEqual({ records: all.slice(0, 6), error: expect.any(String) });
    // The broker itself searches for a fetch that begins there, and may be misled.
    expect(await read(6, 12), what).toEqual({ records: [], error: expect.any(String) });
  }
  writeFileSync(file, sound, { flag: 'r+' });
  expect(await read(0, 12)).toEqual({ records: all });
});
