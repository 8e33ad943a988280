import type { TableView } from '../status-view.js';
import { element } from './dom.js';

export function tableOf({ title, empty, head, numeric, rows }: TableView): HTMLElement[] {
  const row = (tag: 'th' | 'td', cells: string[]): HTMLElement =>
    element('tr', '', ...cells.map((text, i) => element(tag, numeric.includes(i) ? 'number' : '', text)));
  const body = element('tbody', '', ...rows.map((cells) => row('td', cells)));
  const table = element('table', '', element('thead', '', row('th', head)), body);
  return [element('h2', '', title), rows.length > 0 ? table : element('p', 'faint', empty)];
}
