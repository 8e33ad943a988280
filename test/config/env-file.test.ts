import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { readSettings } from '../../src/config/settings.js';
import { addon } from '../../src/kafka/addon.js';
import { BASE, read } from '../support/read-settings.js';

const dir = mkdtempSync(join(tmpdir(), 'keylane-env-'));
const handler = join(dir, 'handler.ts');
writeFileSync(handler, '');
afterAll(() => rmSync(dir, { recursive: true }));

const SAMPLE = readFileSync(new URL('../../.env.example', import.meta.url), 'utf8').replace('handler.ts', handler);
const SECURED = SAMPLE.replace(/^# (KAFKA_)/gm, '$1');
const BOM = '\uFEFF';

/** Node's own parser reads the file, and differs from version to version. */
function settingsOf(content, outside = {}) {
  const file = join(dir, '.env');
  writeFileSync(file, content);
  const args = [`--env-file=${file}`, '--print', 'JSON.stringify(process.env)'];
  const env = JSON.parse(execFileSync(process.execPath, args, { env: outside, encoding: 'utf8' }));
  return readSettings(env, (name, value) => addon.checkProperty(name, value));
}

function problemsOf(content) {
  try {
    settingsOf(content);
  } catch (error) {
    return error.problems.join('\n');
  }
}

/** Writes each assignment again. The password has its quotes already. */
const each = (write) => (text) =>
  text.replace(/^(\w+)=(.*)$/gm, (_, name, value) => write(name, value, value.replaceAll("'", '')));
const crlf = (text) => text.replaceAll('\n', '\r\n');
const bare = (text) => text.replace(/^(#.*)?\n/gm, '');

test('the sample is valid as it stands, and with its lines for TLS and SCRAM', () => {
  expect(settingsOf(SAMPLE)).toMatchObject({
    kafka: { 'bootstrap.servers': '127.0.0.1:9092', 'group.id': 'orders-worker' },
    topics: ['orders', 'refunds'],
    handlerTimeout: 60_000,
    warnings: [],
  });
  expect(settingsOf(SECURED)).toMatchObject({ kafka: { 'sasl.password': 'change#me' }, warnings: [] });
});

test.each([
  ['CRLF', crlf],
  ['a byte order mark', (text) => BOM + text],
  ['a byte order mark before a variable', (text) => BOM + bare(text)],
  ['a byte order mark before a comment and a variable', (text) => `${BOM}# Ours\n${bare(text)}`],
  ['a byte order mark, CRLF and export', (text) => BOM + crlf(each((n, v) => `export ${n}=${v}`)(bare(text)))],
  ['no final newline', (text) => text.trimEnd()],
  ['double quotes', each((name, _, value) => `${name}="${value}"`)],
  ['single quotes', each((name, _, value) => `${name}='${value}'`)],
  ['spaces around the equals sign', each((name, value) => `${name} = ${value}`)],
  ['spaces at the ends of lines', (text) => text.replaceAll('\n', '  \n')],
  ['indented lines', (text) => text.replace(/^/gm, '  ')],
  ['lines indented by tabs', (text) => text.replace(/^/gm, '\t')],
  ['export', each((name, value) => `export ${name}=${value}`)],
  ['comments after values', each((name, value) => `${name}=${value} # as agreed`)],
  ['comments after quoted values', each((name, _, value) => `${name}="${value}" # as agreed`)],
  ['an empty variable', (text) => `KEYLANE_WORKERS=\n${bare(text)}`],
  ["a word processor's quotes", (text) => text.replace('=orders-worker', '=“orders-worker”')],
])('saved with %s, it gives the same settings', (_, save) => {
  expect(settingsOf(save(SAMPLE))).toEqual(settingsOf(SAMPLE));
  expect(settingsOf(save(SECURED))).toEqual(settingsOf(SECURED));
});

test.each([
  ['as UTF-16', (text) => Buffer.from(BOM + crlf(text), 'utf16le')],
  ['with CR alone for line ends', (text) => text.replaceAll('\n', '\r')],
])('saved %s, which Node cannot read, the message says how to save it', (_, save) => {
  expect(problemsOf(save(SECURED))).toMatch(/UTF-8, with LF or CRLF/);
});

test.each(['', '\n', BOM, '# Nothing yet'])('a file that holds only %j leaves the environment to speak', (content) => {
  expect(settingsOf(content, BASE)).toEqual(read({}));
});

test.each([BOM, `${BOM}export `, `${BOM}# Ours\n`])(
  'a variable that is set wins over a line that starts with %j',
  (start) => {
    expect(settingsOf(`${start}KAFKA_GROUP_ID=from-the-file\n`, BASE)).toEqual(read({}));
  },
);

test('a later line that is indented wins, or a warning says that it has not', () => {
  // Node 20 keeps the tab in the name, and later ones drop it.
  const { concurrency, warnings } = settingsOf(`${SAMPLE}\tKEYLANE_CONCURRENCY=7\n`);
  expect(warnings).toEqual(concurrency === 7 ? [] : [expect.stringContaining('KEYLANE_CONCURRENCY is set twice')]);
});

test('a quote that is not closed is named, and the password that it swallows is not shown', () => {
  const text = SECURED.replace('MECHANISM=', 'MECHANISM="') + 'KEYLANE_RELEASE="1"\n';
  expect(problemsOf(text)).toMatch(/KAFKA_SASL_MECHANISM .*KAFKA_SASL_USERNAME.*quote/);
  expect(problemsOf(text)).not.toContain('change#me');
});

test.each(['', '# Ours\n'])('a space for a value before %j swallows no line in silence', (comment) => {
  const text = `KEYLANE_RELEASE= \n${comment}KEYLANE_WORKERS=3\n${bare(SAMPLE)}`;
  // Node 20 reads an empty value. Node 24 takes the next line for the value.
  const problems = problemsOf(text);
  if (problems) expect(problems).toMatch(/KEYLANE_RELEASE .*KEYLANE_WORKERS.*space/);
  else expect(settingsOf(text)).toEqual(settingsOf(`KEYLANE_WORKERS=3\n${SAMPLE}`));
});
