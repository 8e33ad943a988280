import { placeHash } from './checksum.js';

/** An order as JSON of exactly this size, with as many items as fit. */
export function orderOf(index: number, bytes: number): Buffer {
  let draws = 0;
  const draw = (): number => placeHash(index, draws++) >>> 4;
  const word = (): string => draw().toString(36);
  const order = { id: word(), customer: word(), paid: index % 2 === 0, items: [] as object[], note: '' };
  while (JSON.stringify(order).length <= bytes) {
    const name = `${word()} ${word()} ${word()}`;
    order.items.push({ sku: word(), name, quantity: 1 + (draw() % 9), price: (draw() % 10_000) / 100 });
  }
  order.items.pop();
  order.note = ''.padEnd(bytes - JSON.stringify(order).length, word());
  return Buffer.from(JSON.stringify(order));
}
