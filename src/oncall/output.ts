import { once } from 'node:events';
import { printable, printableJson, printableTable } from '../harness/terminal.js';

/** Where a command's words go. With --json, stdout has nothing but JSON. Nothing is printed unescaped. */
export class Output {
  readonly json: boolean;

  constructor(json: boolean) {
    this.json = json;
  }

  /** What it is about to do, or has done. */
  say(line: string): void {
    (this.json ? console.error : console.log)(printable(line));
  }

  /** No part of the result. */
  note(line: string): void {
    console.error(printable(line));
  }

  table(head: string[], rows: string[][], numeric: readonly number[] = []): void {
    if (!this.json) console.log(printableTable(head, rows, numeric));
  }

  result(value: unknown): void {
    if (this.json) console.log(printableJson(value));
  }

  /** Lines that are escaped already. It waits for a slow reader, so that they do not pile up. */
  async stream(lines: readonly string[]): Promise<void> {
    if (lines.length > 0 && !process.stdout.write(`${lines.join('\n')}\n`)) await once(process.stdout, 'drain');
  }
}
