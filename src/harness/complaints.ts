import type { LogLine, WorkerHandle } from './worker-handle.js';

const WARN = 40;

function describe({ msg, detail, error }: LogLine): string {
  const more = typeof detail === 'string' ? detail : (error as { message?: string } | undefined)?.message;
  return more && !msg.includes(more) ? `${msg} (${more})` : msg;
}

/** The gravest and latest thing that these workers have logged, as the end of a sentence. */
export function complaintOf(...workers: WorkerHandle[]): string {
  const lines = workers
    .flatMap(({ logs }) => logs)
    .filter(({ level, event }) => level >= WARN && event !== 'odd-settings');
  const gravest = lines.sort((a, b) => a.level - b.level).at(-1);
  if (gravest) return `: ${describe(gravest)}`;
  const plain = workers.flatMap(({ output }) => output).filter((line) => !line.startsWith('{'));
  return plain.length > 0 ? `: ${plain.slice(-5).join(' ')}` : '';
}

/** Throws when the broker has refused a worker in a way that waiting will not fix. */
export function throwIfRefused(worker: WorkerHandle, causes = ['authentication', 'tls', 'authorization']): void {
  const refusal = worker.events('kafka-problem').find(({ cause }) => causes.includes(cause as string));
  if (refusal) throw new Error(`the broker refuses a worker: ${describe(refusal)}`);
}
