/** Keeps other people's text from being obeyed by a terminal. */
import { isUtf8 } from 'node:buffer';
import Table from 'cli-table3';

/** Controls, and those that are invisible or turn the line round. The joiner of emoji is none. */
const UNSAFE = /(?!\u200d)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const NAMED: Record<string, string | undefined> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
const SENTENCE_COLUMNS = 90;

function escaped(character: string): string {
  const code = character.codePointAt(0) ?? 0;
  return NAMED[character] ?? (code < 0x100 ? `\\x${code.toString(16).padStart(2, '0')}` : `\\u{${code.toString(16)}}`);
}

export function printable(text: string): string {
  return text.replace(UNSAFE, escaped);
}

/** What is not UTF-8 is shown byte by byte. */
export function printableBytes(bytes: Buffer | null): string {
  if (bytes === null) return '(null)';
  return isUtf8(bytes) ? printable(bytes.toString()) : bytes.toString('latin1').replace(/[^\x20-\x7e]/g, escaped);
}

/** JSON itself escapes only the controls below the space. */
export function printableJson(value: unknown): string {
  const unit = (half: string): string => `\\u${half.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value).replace(UNSAFE, (character) => character.split('').map(unit).join(''));
}

export function printableTable(head: string[], rows: string[][], numeric: readonly number[] = []): string {
  const table = new Table({
    head,
    colAligns: head.map((_, i) => (numeric.includes(i) ? 'right' : 'left')),
    colWidths: head.map((_, i) => (rows.some((row) => row[i].includes('. ')) ? SENTENCE_COLUMNS : null)),
    wordWrap: true,
    style: { head: [], border: [], compact: true },
  });
  for (const row of rows) table.push(row.map(printable));
  return table.toString();
}
