/** A replay, as the command and a service's consumer both run it. */
import type { Member } from '../runtime/member.js';
import type { Place } from './places.js';
import { runPass, type PassHost } from './replay-pass.js';
import type { Pass } from './replay-plan.js';
import type { ReplayFailure, ReplayResult } from './replay-result.js';
import type { GroupAccess } from './session.js';

export const MOST_NAMED = 100;

export interface ReplayListener {
  /** For each of the first hundred. */
  failedAgain?(failure: ReplayFailure): void;
  progress?(ended: number, failed: number, member: Member): void;
}

/** What the plan alone says. */
export function tally(passes: readonly Pass[]): Pick<ReplayResult, 'records' | 'earlier' | keyof Pass['left']> {
  const total = (of: (pass: Pass) => number): number => passes.reduce((sum, pass) => sum + of(pass), 0);
  return {
    records: total(({ records }) => records),
    earlier: total(({ earlier }) => earlier),
    filtered: total(({ left }) => left.filtered),
    superseded: total(({ left }) => left.superseded),
    unverified: total(({ left }) => left.unverified),
  };
}

export async function runReplay(
  session: GroupAccess,
  passes: readonly Pass[],
  dryRun: boolean,
  host: PassHost,
  listener: ReplayListener = {},
): Promise<ReplayResult> {
  const { signal } = session;
  const raced: Place[] = [];
  const failures: ReplayFailure[] = [];
  let [succeeded, failed] = [0, 0];
  for (const pass of dryRun ? [] : passes) {
    if (signal.aborted) break;
    await pass.begin();
    if (pass.records === 0) {
      await pass.end();
      continue;
    }
    succeeded += await runPass(session, pass, host, {
      failedAgain: ({ id, topic, partition, offset }, { name, message }) => {
        const failure = { id, topic, partition, offset, error: `${name}: ${message}`.slice(0, 1024) };
        if (++failed > MOST_NAMED) return;
        failures.push(failure);
        listener.failedAgain?.(failure);
      },
      progress: (inPass, member) => listener.progress?.(succeeded + inPass + failed, failed, member),
    });
    if (!signal.aborted) await pass.end();
    for (const place of (await pass.versions?.arrivedSince()) ?? []) raced.push(place);
  }
  return { dryRun, ...tally(passes), succeeded, failed, interrupted: signal.aborted, failures, raced };
}
