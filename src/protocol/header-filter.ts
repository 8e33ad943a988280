import { decodeHeaders } from './headers.js';
import type { Slab } from './slab.js';

/** Each rule is a header's name, and then the values that its last one may have. A record must pass them all. */
export type HeaderFilter = readonly (readonly [name: string, ...values: string[]])[];

/** For commands that look at single records. A member decides in native/header-filter.h. */
export function passes(filter: HeaderFilter | undefined, slab: Slab, at: number): boolean {
  if (!filter) return true;
  const headers = decodeHeaders(slab.headerBlock(at));
  return filter.every(([name, ...values]) => {
    const found = headers.findLast(({ key }) => key === name)?.value;
    return values.some((value) => found?.equals(Buffer.from(value)));
  });
}

/** As JSON, which the variable takes too. What JSON would leave out or change becomes null, and so is refused. */
export function filterText(filter: Record<string, unknown>): string {
  const plain = (value: unknown): unknown => (['string', 'number', 'boolean'].includes(typeof value) ? value : null);
  const rules = Object.entries(filter).map(([name, each]) => [
    name,
    Array.isArray(each) ? each.map(plain) : plain(each),
  ]);
  return JSON.stringify(Object.fromEntries(rules));
}
