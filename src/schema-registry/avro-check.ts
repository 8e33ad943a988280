import type { Type, types } from 'avsc';
import { Cursor } from './cursor.js';
import { Malformed } from './schema.js';

/** Nulls and empty records take no bytes, so the record's size does not bound how many an array claims. */
const MOST_EMPTY_ITEMS = 100_000;
const PROTO = Buffer.from('__proto__');

/**
 * Walks a payload without building anything. avsc believes the count of an array or a map and looks for the end of the
 * bytes only afterwards, so six bytes could make it fill the heap.
 */
export function checkAvro(type: Type, payload: Buffer): void {
  const cursor = new Cursor(payload);
  new Walk(cursor).value(type);
  if (cursor.left > 0) throw new Malformed('bytes are left over at its end');
}

class Walk {
  readonly #cursor: Cursor;
  #emptyItems = 0;

  constructor(cursor: Cursor) {
    this.#cursor = cursor;
  }

  value(type: Type): void {
    const cursor = this.#cursor;
    switch (type.typeName) {
      case 'null':
        return;
      case 'boolean':
        if (cursor.byte() > 1) throw new Malformed('a boolean is neither 0 nor 1');
        return;
      case 'int': {
        const value = cursor.varint();
        if (value !== (value | 0)) throw new Malformed('an int has more than 32 bits');
        return;
      }
      case 'abstract:long':
        return void cursor.varint();
      case 'float':
        return cursor.skip(4);
      case 'double':
        return cursor.skip(8);
      case 'string':
      case 'bytes':
        return cursor.skip(cursor.varint());
      case 'fixed':
        return cursor.skip((type as types.FixedType).size);
      case 'enum':
        return void this.#choose((type as types.EnumType).symbols, 'an enum has no such symbol');
      case 'array':
        return this.#blocks((type as types.ArrayType).itemsType, false);
      case 'map':
        return this.#blocks((type as types.MapType).valuesType as Type, true);
      case 'union:wrapped':
      case 'union:unwrapped':
        return this.value(this.#choose((type as types.WrappedUnionType).types, 'a union has no such branch'));
      default:
        for (const field of (type as types.RecordType).fields) this.value(field.type);
    }
  }

  #choose<Choice>(choices: Choice[], complaint: string): Choice {
    const choice = choices[this.#cursor.varint()];
    if (choice === undefined) throw new Malformed(complaint);
    return choice;
  }

  #blocks(items: Type, keyed: boolean): void {
    const cursor = this.#cursor;
    for (let count = cursor.varint(); count !== 0; count = cursor.varint()) {
      // A negative count is followed by the block's size.
      if (count < 0) cursor.varint();
      for (let item = 0; item < Math.abs(count); item++) {
        const { left } = cursor;
        if (keyed) this.#key();
        this.value(items);
        if (cursor.left === left && ++this.#emptyItems > MOST_EMPTY_ITEMS) {
          throw new Malformed(`it claims over ${MOST_EMPTY_ITEMS} items that take no bytes`);
        }
      }
    }
  }

  #key(): void {
    const length = this.#cursor.varint();
    // avsc would make its value the map's prototype.
    if (length === PROTO.length && PROTO.equals(this.#cursor.rest().subarray(0, length))) {
      throw new Malformed("a map has a key that would replace the object's prototype");
    }
    this.#cursor.skip(length);
  }
}
