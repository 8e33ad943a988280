import { HEADERS_WORD, KEY_WORD, RECORD_HEAD_BYTES, VALUE_WORD, type Slab } from './slab.js';

/** Whether a record has a header of this ASCII name. It allocates nothing, so it can be asked of every record. */
export function hasHeader({ words }: Slab, at: number, name: string): boolean {
  // Apart from the search, so that this much is inlined.
  return words[(at >> 2) + HEADERS_WORD] > name.length && search(words, at, name);
}

function search(words: Int32Array, at: number, name: string): boolean {
  const head = at >> 2;
  let next = at + RECORD_HEAD_BYTES + Math.max(0, words[head + KEY_WORD]) + Math.max(0, words[head + VALUE_WORD]);
  for (const end = next + words[head + HEADERS_WORD]; next < end;) {
    const nameBytes = int32At(words, next);
    if (nameBytes === name.length && spells(words, next + 8, name)) return true;
    next += 8 + nameBytes + Math.max(0, int32At(words, next + 4));
  }
  return false;
}

/** Headers are not aligned, so a number may lie across two words. */
function int32At(words: Int32Array, byte: number): number {
  const shift = (byte & 3) * 8;
  const low = words[byte >> 2];
  return shift === 0 ? low : (low >>> shift) | (words[(byte >> 2) + 1] << (32 - shift));
}

function spells(words: Int32Array, start: number, name: string): boolean {
  for (let i = 0, byte = start; i < name.length; i++, byte++) {
    if (((words[byte >> 2] >>> ((byte & 3) * 8)) & 0xff) !== name.charCodeAt(i)) return false;
  }
  return true;
}
