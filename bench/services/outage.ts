import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** The stuck keys are down for as long as `downFile` exists: until `heal`, or the end of the job. */
export async function duringOutage<T>(job: (downFile: string, heal: () => void) => Promise<T>): Promise<T> {
  const downFile = mkdtempSync(join(tmpdir(), 'keylane-down-'));
  const heal = (): void => rmSync(downFile, { recursive: true, force: true });
  try {
    return await job(downFile, heal);
  } finally {
    heal();
  }
}
