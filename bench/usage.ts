/** What a process has used, from Linux's /proc. */
import { readFileSync } from 'node:fs';

/** USER_HZ is 100 on every platform that Node runs on. */
const TICK_MICROS = 10_000;

export function cpuMicrosOf(pid: number, thread?: number): number {
  const stat = readFileSync(thread ? `/proc/${pid}/task/${thread}/stat` : `/proc/${pid}/stat`, 'utf8');
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return (Number(fields[11]) + Number(fields[12])) * TICK_MICROS;
}

/** getrusage's peak will not do: a process inherits it from its parent. */
export function peakMiBOf(pid: number): number {
  const peak = /^VmHWM:\s*(\d+) kB/m.exec(readFileSync(`/proc/${pid}/status`, 'utf8'));
  if (!peak) throw new Error(`/proc/${pid}/status gives no peak memory`);
  return Number(peak[1]) / 1024;
}

/** Returns a function that gives the process's CPU since this call, as a percentage of one core. */
export function watchCpu(pid: number): () => number {
  const startMs = performance.now();
  const startMicros = cpuMicrosOf(pid);
  return () => (cpuMicrosOf(pid) - startMicros) / (10 * (performance.now() - startMs));
}

/** The same for its main thread, as a share of the process's, from 0 to 1. A run too short for the clock has none. */
export function watchMainThread(pid: number): () => number | undefined {
  const [startMicros, mainStartMicros] = [cpuMicrosOf(pid), cpuMicrosOf(pid, pid)];
  return () => {
    const mainMicros = cpuMicrosOf(pid, pid) - mainStartMicros;
    const micros = cpuMicrosOf(pid) - startMicros;
    return micros > 0 ? mainMicros / micros : undefined;
  };
}
