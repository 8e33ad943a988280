// What the status page runs. The build bundles it as #page-script, which ../page.ts puts in the page.
import { figuresOf, identityOf, tablesOf } from '../status-view.js';
import type { Status } from '../status.js';
import { byId, element } from './dom.js';
import { mountPlot } from './plot.js';
import { tableOf } from './table.js';

const REFRESH_MS = 1000;

const plots = [...document.querySelectorAll<HTMLElement>('[data-plot]')].map(mountPlot);

function show(status: Status): void {
  document.title = `${status.group} · Keylane`;
  document.body.dataset.reason = status.reason;
  byId('identity').textContent = identityOf(status);
  byId('sentence').textContent = status.sentence;
  const figures = figuresOf(status).map(([label, value]) =>
    element('div', 'card', element('dt', '', label), element('dd', '', value)),
  );
  byId('figures').replaceChildren(...figures);
  const tables = byId('tables');
  // A section stays from one refresh to the next, and so does how far it is scrolled.
  tablesOf(status).forEach((view, i) =>
    (tables.children.item(i) ?? tables.appendChild(element('section', 'card'))).replaceChildren(...tableOf(view)),
  );
  for (const draw of plots) draw(status.history);
}

async function refresh(): Promise<void> {
  try {
    const response = await fetch('status', { signal: AbortSignal.timeout(10 * REFRESH_MS) });
    const status = (await response.json()) as Status;
    // Drawing anew would take away what the reader is about to copy.
    const selecting = getSelection()?.isCollapsed === false;
    byId('frozen').hidden = !selecting;
    if (!selecting) show(status);
    byId('silent').hidden = true;
  } catch {
    byId('silent').hidden = false;
  }
  setTimeout(() => void refresh(), REFRESH_MS);
}

void refresh();
