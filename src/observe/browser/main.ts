// What the status page runs. The build bundles it as #page-script, which ../page.ts puts in the page.
import { figuresOf, identityOf, isStatus, SCOPE, tablesOf, type TableView } from '../status-view.js';
import type { Status } from '../status.js';
import { span } from '../wording.js';
import { byId, element, prose, update } from './dom.js';
import { mountPlot } from './plot.js';
import { mountTable } from './table.js';

const REFRESH_MS = 1000;
const STALE_MS = 2400;
const PATIENCE_MS = 10_000;

const plots = [...document.querySelectorAll<HTMLElement>('[data-plot]')].map(mountPlot);
const tables: ((view: TableView) => void)[] = [];
const openedAtMs = Date.now();
let answeredAtMs: number | undefined;
let failed = false;
let group = '';

function show(status: Status): void {
  group = status.group;
  document.body.dataset.reason = status.reason;
  update(byId('identity'), [identityOf(status)]);
  update(byId('sentence'), prose(status.sentence));
  const figures = figuresOf(status).map(([label, value]) =>
    element('div', 'card', element('dt', '', label), element('dd', '', value)),
  );
  update(byId('figures'), figures);
  tablesOf(status).forEach((view, i) => (tables[i] ??= mountTable(byId('tables'), view))(view));
  for (const draw of plots) draw(status.history);
}

/** It has a timer of its own, because a request to a frozen worker neither ends nor fails. */
function showAge(): void {
  const ageMs = Date.now() - (answeredAtMs ?? openedAtMs);
  const stale = failed || ageMs >= STALE_MS;
  const since = new Date(answeredAtMs ?? openedAtMs).toLocaleTimeString('en-GB');
  const rest = answeredAtMs === undefined ? '' : ' What follows is the last that it said.';
  document.body.classList.toggle('stale', stale);
  document.title = `${stale ? 'No answer · ' : ''}${group && `${group} · `}Keylane`;
  byId('silent').hidden = !stale;
  update(byId('since'), [`The worker has not answered since ${since}.${rest}`]);
  update(byId('age'), [`That is ${span(1000 * Math.ceil(ageMs / 1000))} ago.`]);
}

async function refresh(): Promise<void> {
  const askedAtMs = Date.now();
  try {
    const response = await fetch('status', { signal: AbortSignal.timeout(PATIENCE_MS) });
    const status: unknown = await response.json();
    // A proxy may answer for a worker that is gone.
    if (!response.ok || !isStatus(status)) throw new Error('not a worker');
    show(status);
    [answeredAtMs, failed] = [Date.now(), false];
  } catch {
    failed = true;
  }
  showAge();
  setTimeout(() => void refresh(), Math.max(REFRESH_MS / 4, askedAtMs + REFRESH_MS - Date.now()));
}

update(byId('scope'), prose(SCOPE));
setInterval(showAge, REFRESH_MS / 4);
void refresh();
