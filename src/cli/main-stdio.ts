import { writeToDescriptor } from '../protocol/output-main.js';

/** Node's warnings, and agents loaded with --require, write on the main thread too. They must not block or end it. */
export function unblockStdio(): void {
  for (const stream of [process.stdout, process.stderr]) {
    stream._writev = undefined;
    stream._write = (chunk: string | Uint8Array, encoding, done) => {
      writeToDescriptor(stream.fd, typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk);
      done();
    };
  }
}
