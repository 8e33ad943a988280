import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { command } from '../support/command.js';
import { letterOf, moduleOf } from '../support/dead-letters.js';
import { envOf } from '../support/oncall.js';
import { scenario } from '../support/scenario.js';

/** The most resident memory of a replay of so many dead letters, in MB. */
async function peakOf(count) {
  const s = await scenario();
  const topic = await s.createTopic(`${s.topic}.dead`, 3);
  await s.cluster.produceAll(
    (function* () {
      for (let i = 0; i < count; i++) yield letterOf(s, topic, i, 10_000);
    })(),
  );
  const env = { KEYLANE_DEAD_LETTER_TOPIC: topic, KEYLANE_HANDLER: moduleOf(s, 'export default () => {};') };
  const run = command(['dead-letters', 'replay', '--json'], envOf(s, env));
  let peak = 0;
  const look = () =>
    (peak = Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${run.child.pid}/status`, 'utf8'))?.[1] ?? peak));
  const timer = setInterval(look, 50);
  run.child.on('exit', () => clearInterval(timer));
  expect(JSON.parse((await run.ended).stdout)).toMatchObject({ succeeded: count, failed: 0 });
  return peak / 1024;
}

test('a replay of three million dead letters takes no more memory than one of a million', async () => {
  const peaks = [await peakOf(1_000_000), await peakOf(3_000_000)];
  console.log(`Peak MB: ${peaks.map(Math.round).join(', ')}`);
  expect(peaks[1]).toBeLessThan(1.2 * peaks[0]);
});
