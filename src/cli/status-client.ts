import Table from 'cli-table3';
import { address } from '../config/values.js';
import { figuresOf, identityOf, tablesOf } from '../observe/status-view.js';
import type { Status } from '../observe/status.js';

const DEFAULT_PORT = '9464';
const PATIENCE_MS = 10_000;
const SENTENCE_COLUMNS = 90;

/** Takes the URL of any of a worker's routes, a host, a port, or what KEYLANE_HTTP_ADDRESS takes. */
export function statusUrl(typed: string): URL | Error {
  if (address.safeParse(typed).data === 'off')
    return new Error(`a worker whose KEYLANE_HTTP_ADDRESS is ${typed} cannot be asked: give the URL of another`);
  const hasScheme = typed.includes('://');
  const text = hasScheme ? typed : `http://${typed.replace(/^:?(\d+)\/?$/, '127.0.0.1:$1')}`;
  if (!/^https?:/i.test(text) || !URL.canParse(text))
    return new Error(`"${typed}" is not a worker's address: write it like http://127.0.0.1:${DEFAULT_PORT}`);
  const url = new URL(text);
  if (url.username || url.password) return new Error('the URL has a user name or a password: leave them out');
  if (!hasScheme && !/^[^/]*:\d+(\/|$)/.test(text.slice('http://'.length))) url.port = DEFAULT_PORT;
  if (url.hostname === '0.0.0.0') url.hostname = '127.0.0.1';
  if (url.hostname === '[::]') url.hostname = '[::1]';
  url.pathname = `${url.pathname.replace(/(\/(status|metrics|readyz|livez))?\/*$/, '')}/status`;
  return url;
}

export async function fetchStatus(url: URL): Promise<Status> {
  let response: Response;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  } catch (error) {
    const { code, message } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
    const remedy = 'check that it runs, and that this is its KEYLANE_HTTP_ADDRESS';
    throw new Error(`no worker answers at ${url.origin} (${message || code}): ${remedy}`, { cause: error });
  }
  const status = (await response.json().catch(() => null)) as Partial<Status> | null;
  if (typeof status?.sentence === 'string' && Array.isArray(status.partitions)) return status as Status;
  throw new Error(`${url.href} answers ${response.status}, but not as a Keylane worker does: check the host and port`);
}

export function statusText(status: Status): string {
  const figures = figuresOf(status).map(([label, value]) => `${label}: ${value}`);
  const tables = tablesOf(status).map(({ title, empty, head, numeric, rows }) => {
    const colAligns = head.map((_, i) => (numeric.includes(i) ? 'right' : 'left'));
    const colWidths = head.map((_, i) => (rows.some((row) => row[i].includes('. ')) ? SENTENCE_COLUMNS : null));
    const table = new Table({
      head,
      colAligns,
      colWidths,
      wordWrap: true,
      style: { head: [], border: [], compact: true },
    });
    table.push(...rows.map((row) => row.map(printable)));
    return `\n${title}\n${rows.length > 0 ? table.toString() : empty}`;
  });
  return [...[status.sentence, '', identityOf(status), figures.join(' · ')].map(printable), ...tables].join('\n');
}

/** A terminal would obey control characters in a group's name or an error's class. */
function printable(text: string): string {
  return text.replace(/\p{Cc}/gu, '\uFFFD');
}
