import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { expect, onTestFinished, test } from 'vitest';
import { launchBrowser } from '../support/browser.js';
import { scenario, until } from '../support/scenario.js';
import { explained } from '../support/status.js';

const PROGRAM = createRequire(import.meta.url).resolve('#cli');
const MARKUP = '<img src=x onerror="document.title=1"></script>';

function keylaneStatus(args, env = {}) {
  return new Promise((resolve) =>
    execFile(
      process.execPath,
      [PROGRAM, 'status', ...args],
      { env: { ...process.env, ...env } },
      (error, stdout, stderr) => resolve({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

/** A worker on which offset 5 of 50 fails until the gate `mended` opens, with an error of this class. */
async function stuckWorker(errorClass) {
  const s = await scenario();
  await s.produce(50, { make: (i) => ({ key: `secret-key-${i}`, value: 'secret-value' }) });
  const worker = s.worker({
    env: { KEYLANE_RELEASE: errorClass, KEYLANE_RETRY_BACKOFF_MAX: '200ms' },
    args: { errorClass },
    handle: ({ offset }, _, { isOpen, args }) => {
      if (offset === 5 && !isOpen('mended'))
        throw Object.assign(new Error('secret-message'), { name: args.errorClass });
    },
  });
  return { s, worker };
}

test('the page follows a worker from stuck to gone, with text as text and nothing from outside', async () => {
  const { s, worker } = await stuckWorker(MARKUP);
  const browser = await launchBrowser();
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const requests = new Set();
  const errors = [];
  page.on('request', (request) => requests.add(request.url()));
  page.on('console', (message) => message.type() === 'error' && errors.push(message.text()));
  page.on('pageerror', (error) => errors.push(error.message));
  const url = await worker.url();
  const response = await page.goto(url);
  expect(response.headers()['content-security-policy']).toMatch(/^default-src 'none'; script-src 'sha256-[^' ]+';/);
  const says = (text) =>
    until(`the page to say ${text}`, async () => (await page.innerText('#sentence')).includes(text));

  await says('A stuck record');
  expect(await page.innerText('#sentence')).toContain(`(${MARKUP})`);
  expect(await page.innerText('#identity')).toContain(`release ${MARKUP}`);
  const [partitions, changes] = await page.$$eval('#tables tbody tr', (rows) =>
    rows.map((row) => [...row.cells].map((cell) => cell.textContent)),
  );
  expect([...partitions.slice(0, 5), partitions[8]]).toEqual([`${s.topic}:0`, 'fetching', '45', '1', '5', MARKUP]);
  expect(Number(partitions[7])).toBeGreaterThan(1);
  expect(changes.slice(1, 5)).toEqual(['assigned', `${s.topic}:0`, '0', 'startup']);
  expect(await page.locator('img').count()).toBe(0);
  expect(await page.content()).not.toContain('secret-');

  expect(await page.getAttribute('[data-plot=lag]', 'aria-label')).toBe('Latest: 45 records');
  // Axes and grids are grey, so a saturated pixel belongs to a line.
  const linePixels = await page.$$eval('canvas', (canvases) =>
    canvases.map((canvas) => {
      const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
      return data.filter((red, i) => i % 4 === 0 && data[i + 3] > 200 && Math.abs(red - data[i + 2]) > 100).length;
    }),
  );
  expect(linePixels.map((count) => count > 100)).toEqual([true, true, true]);

  const { waits } = await explained(worker, 'stuck_record', ({ waits }) => waits.length > 0);
  expect(waits).toMatchObject([{ what: 'failing_record' }]);
  const waitCells = page.locator('#tables section:has(h2:text-is("Waits")) td');
  await until('the page to show the wait', async () => (await waitCells.count()) > 0);
  expect(await waitCells.allTextContents()).toEqual([
    expect.stringMatching(/^[\d.]+ (s|min)$/),
    expect.stringMatching(/^(waiting|stalled)$/),
    waits[0].sentence,
  ]);

  s.open('mended');
  await says('Not lagging');
  expect(errors).toEqual([]);
  expect([...requests]).toEqual([`${url}/`, `${url}/status`]);
  expect(await page.isVisible('#silent')).toBe(false);
  await worker.stop();
  await until('the page to notice', () => page.isVisible('#silent'));
});

test('keylane status names a failing record by offset and error class, and shows no content', async () => {
  const { s, worker } = await stuckWorker('Bad\u001b[2JError');
  const status = await explained(worker, 'stuck_record');
  expect(status.partitions).toMatchObject([{ state: 'active', lag: 45, blocker: { offset: 5 } }]);
  expect(JSON.stringify(status)).not.toContain('secret-');

  const url = await worker.url();
  const { code, stdout } = await keylaneStatus([`${url}/metrics`]);
  expect(code).toBe(0);
  expect(stdout).toMatch(
    new RegExp(`^A stuck record: offset 5 of ${s.topic}:0 has failed \\d+ times \\(Bad.\\[2JError\\)`),
  );
  expect(stdout).toMatch(new RegExp(`${s.topic}:0 +│ fetching +│ +45 │ +1 │ +5 │`));
  expect(stdout).toMatch(/ago +│ assigned/);
  expect(stdout).not.toContain('\u001b');
  expect(stdout).not.toContain('secret-');
  const fromEnv = await keylaneStatus([], { KEYLANE_HTTP_ADDRESS: `0.0.0.0:${new URL(url).port}` });
  expect(fromEnv.stdout).toMatch(/^A stuck record/);

  const failing = (code, text) => ({ code, stdout: '', stderr: expect.stringContaining(text) });
  expect(await keylaneStatus([`${url}/elsewhere`])).toEqual(failing(1, 'answers 404, but not as a Keylane worker'));
  expect(await keylaneStatus(['not an address'])).toEqual(failing(2, 'write it like http://127.0.0.1:9464'));
  await worker.stop('SIGKILL');
  expect(await keylaneStatus([url])).toEqual(failing(1, `no worker answers at ${url}`));
});
