import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';

/** The cores that this process may use. Node 20 does not count a container's CPU quota. */
export function usableCores(cgroup = '/sys/fs/cgroup'): number {
  const read = (file: string): string | undefined => {
    try {
      return readFileSync(`${cgroup}/${file}`, 'utf8').trim();
    } catch {
      return undefined;
    }
  };
  const limit = read('cpu.max') ?? `${read('cpu/cpu.cfs_quota_us')} ${read('cpu/cpu.cfs_period_us')}`;
  const [quota, period] = limit.split(' ').map(Number);
  return Math.min(availableParallelism(), quota > 0 && period > 0 ? Math.ceil(quota / period) : Infinity);
}
