import morphdom from 'morphdom';

export function byId(id: string): HTMLElement {
  const found = document.getElementById(id);
  if (!found) throw new Error(`The page has no #${id}`);
  return found;
}

/** Strings become text nodes, so nothing that comes from the worker is read as markup. */
export function element(
  tag: keyof HTMLElementTagNameMap,
  className: string,
  ...children: (Node | string)[]
): HTMLElement {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

/** A sentence, with the commands that it has in backticks as code. */
export function prose(text: string): (Node | string)[] {
  return text.split(/`(keylane [^`]*)`/).map((part, i) => (i % 2 === 1 ? element('code', '', part) : part));
}

/** Changes only what differs, so that a selection, the focus and a scroll position stay. */
export function update(holder: HTMLElement, children: (Node | string)[]): void {
  const wanted = holder.cloneNode() as HTMLElement;
  wanted.append(...children);
  morphdom(holder, wanted, { childrenOnly: true, onBeforeElUpdated: (from, to) => !from.isEqualNode(to) });
}
