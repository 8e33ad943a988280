import { fileURLToPath } from 'node:url';
import { format, resolveConfig } from 'prettier';
import { expect, test } from 'vitest';
import { metricsPage } from '../support/metrics-page.js';

test('the metrics page says what the catalogue does', async () => {
  const filepath = fileURLToPath(new URL('../../docs/reference/metrics.md', import.meta.url));
  await expect(await format(metricsPage(), { ...(await resolveConfig(filepath)), filepath })).toMatchFileSnapshot(
    filepath,
  );
});
