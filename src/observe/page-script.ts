import { counted, figure, span } from './wording.js';
import { figuresOf, identityOf, tablesOf } from './status-view.js';

/** What the status page runs, after uPlot. All that comes from the worker enters the document as text nodes. */
export const PAGE_SCRIPT = `
${[figure, counted, span, identityOf, figuresOf, tablesOf].join('\n')}

const REFRESH_MS = 1000;
const byId = (id) => document.getElementById(id);
const color = (name) => getComputedStyle(document.body).getPropertyValue('--' + name).trim();

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function tableOf({ title, empty, head, numeric, rows }) {
  const row = (tag) => (cells) =>
    element('tr', '', ...cells.map((text, i) => element(tag, numeric.includes(i) ? 'number' : '', text)));
  const table = element('table', '', element('thead', '', row('th')(head)), element('tbody', '', ...rows.map(row('td'))));
  return [element('h2', '', title), rows.length > 0 ? table : element('p', 'faint', empty)];
}

const plots = [...document.querySelectorAll('[data-plot]')].map((holder) => {
  const field = holder.dataset.plot;
  const size = () => ({ width: holder.clientWidth, height: 150 });
  const axis = { stroke: color('faint'), grid: { stroke: color('line'), width: 1 }, ticks: { show: false } };
  const compact = new Intl.NumberFormat('en', { notation: 'compact' });
  const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString('en-GB');
  const plot = new uPlot({
    ...size(),
    padding: [12, 8, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: 'time' } },
    scales: { y: { range: (_, least, most) => [0, Math.max(1, 1.1 * most)] } },
    axes: [
      { ...axis, size: 26, space: 90, values: (_, ticks) => ticks.map(clock) },
      { ...axis, size: 44, values: (_, ticks) => ticks.map(compact.format) },
    ],
    series: [
      { label: 'At', value: (_, seconds) => (seconds === null ? '' : clock(seconds)) },
      { label: holder.dataset.unit, stroke: color(field), fill: color(field) + '22', width: 2, points: { show: false } },
    ],
  }, [[], []], holder);
  addEventListener('resize', () => plot.setSize(size()));
  return (history) => {
    plot.setData([history.map((point) => point.timestampMs / 1000), history.map((point) => point[field])]);
    const latest = history.length > 0 ? figure(history.at(-1)[field]) + ' ' + holder.dataset.unit : 'no data yet';
    holder.setAttribute('aria-label', 'Latest: ' + latest);
  };
});

function show(status) {
  document.title = status.group + ' · Keylane';
  document.body.dataset.reason = status.reason;
  byId('identity').textContent = identityOf(status);
  byId('sentence').textContent = status.sentence;
  const figures = figuresOf(status).map(([label, value]) =>
    element('div', 'card', element('dt', '', label), element('dd', '', value)));
  byId('figures').replaceChildren(...figures);
  tablesOf(status).forEach((view, i) => byId('tables').children[i].replaceChildren(...tableOf(view)));
  for (const draw of plots) draw(status.history);
}

async function refresh() {
  try {
    const response = await fetch('status', { signal: AbortSignal.timeout(10 * REFRESH_MS) });
    const status = await response.json();
    // Drawing anew would take away what the reader is about to copy.
    byId('frozen').hidden = getSelection().isCollapsed;
    if (byId('frozen').hidden) show(status);
    byId('silent').hidden = true;
  } catch {
    byId('silent').hidden = false;
  }
  setTimeout(refresh, REFRESH_MS);
}
refresh();
`;
