import { mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startBroker, stopBroker } from '../../scripts/lib/broker.mjs';
import { AT, CODECS, readerBehindProxy } from '../support/batches.js';
import { expectDamageCaught } from '../support/damage.js';
import { range } from '../support/ownership.js';
import { API } from '../support/proxy.js';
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
  const { proxy, read } = await readerBehindProxy(s);
  let fetches = 0;
  proxy.onResponse = (api) => void (api === API.fetch && fetches++);
  for (const at of range(0, batchBytes)) {
    for (const bit of at < AT.checksum ? range(0, 8) : [at % 8]) {
      const damaged = Buffer.from(sound);
      damaged[6 * batchBytes + at] ^= 1 << bit;
      writeFileSync(file, damaged, { flag: 'r+' });
      // The broker searches for a fetch that begins at 6. Misled by a length, it may find nothing, and send nothing.
      const inLength = at >= AT.length && at < AT.epoch;
      for (const from of [0, 6]) {
        fetches = 0;
        const { records } = await read(from, 12, () => inLength && fetches > 10);
        expect(records, `bit ${bit} of byte ${at}, from ${from}`).toEqual(all.slice(from, 6));
      }
    }
  }
  writeFileSync(file, sound, { flag: 'r+' });
  expect(await read(0, 12)).toEqual({ records: all });
});
