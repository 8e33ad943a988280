import { writeOutput } from '../src/protocol/output.js';

/** Node sends a thread's output through the main thread, and drops what has not left when the thread ends. */
export async function writeStdioDirectly(stdout: 1 | 2 = 1): Promise<void> {
  await Promise.all([redirect(process.stdout, stdout), redirect(process.stderr, 2)]);
}

async function redirect(stream: NodeJS.WriteStream, descriptor: 1 | 2): Promise<void> {
  // A thread's streams have no _write of their own, so single chunks come here too.
  stream._writev = (chunks: { chunk: string | Uint8Array; encoding: BufferEncoding }[], done) => {
    for (const { chunk, encoding } of chunks)
      writeOutput(descriptor, typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk);
    done();
  };
  // What a preloaded module wrote may be under way still, and everything else would queue behind it.
  if (stream.writableLength > 0) await new Promise((done) => stream.write('', done));
}
