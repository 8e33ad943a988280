// The status page runs these too, so they may use nothing of Node's.
import { pageUrl, QUIET_MS, REPORT_LIFE_MS, type MemberReport } from '../protocol/member-report.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { PauseStatus } from './pauses.js';
import { byName, span } from './wording.js';

/** As the group's coordinator describes it. */
export interface KnownMember {
  memberId: string;
  instanceId: string;
  host: string;
  partitions: TopicPartition[];
}

export interface MemberStatus extends KnownMember {
  name: string;
  /** The machine's own name, where `host` is its address as the broker sees it. */
  hostname: string | null;
  url: string | null;
  lag: number | null;
  /** Its own, or else `quiet`, `left` or `unknown`. */
  reason: string;
  headline: string;
  sentence: string;
  reportedAtMs: number | null;
}

/** What /group answers. */
export interface GroupStatus {
  group: string;
  /** Of the member that answers. */
  memberId: string;
  name: string;
  hostname: string;
  /** The worst first. */
  members: MemberStatus[];
  left: MemberStatus[];
  pauses: PauseStatus[];
  /** Why these may be incomplete or old. */
  problem?: string;
}

export type Tone = 'bad' | 'warn' | 'good' | 'faint';

const BAD = [
  'quiet',
  'stuck_record',
  'outage',
  'unreachable_broker',
  'transactions',
  'rejected',
  'stalled',
  'dead_letters',
  'missing_topic',
  'parking_full',
  'crashing_record',
];
const SHORT_ID = 8;

export function toneOf(reason: string): Tone {
  if (reason === 'left' || reason === 'unknown') return 'faint';
  return reason === 'none' ? 'good' : BAD.includes(reason) ? 'bad' : 'warn';
}

/** It tells apart members on one machine, and those with one address on several. */
export function nameOfMember(
  { member, host, url }: Pick<MemberReport, 'member' | 'host' | 'url'>,
  instanceId = '',
): string {
  const address = pageUrl(url)?.replace(/^https?:\/\/|\/$/g, '');
  const which = address ?? (instanceId ? '' : member.slice(-SHORT_ID));
  return `${instanceId || host}${which && ` (${which})`}`;
}

export function memberOf(known: KnownMember, report: MemberReport | undefined, wallMs: number): MemberStatus {
  const { memberId: member, instanceId } = known;
  if (!report) {
    const name = nameOfMember({ member, host: known.host.replace(/^\//, '') }, instanceId);
    const said = saying(
      'unknown',
      'It has not reported.',
      'It may have just joined, be down, run an earlier release, or not use the control group.',
    );
    return { ...known, name, hostname: null, url: null, lag: null, ...said, reportedAtMs: null };
  }
  const { host, lag, reason, headline, detail, atMs } = report;
  const said =
    wallMs - atMs < QUIET_MS
      ? saying(reason, headline, detail)
      : saying(
          'quiet',
          `Quiet for ${span(wallMs - atMs)}.`,
          `It may be down, frozen or cut off from Kafka. If so, its partitions move when its session ends. It last said: ${headline}`,
        );
  const url = pageUrl(report.url) ?? null;
  return { ...known, name: nameOfMember(report, instanceId), hostname: host, url, lag, ...said, reportedAtMs: atMs };
}

/** One that has no partition, where others have, has nowhere to report. So its silence says nothing. */
export function memberAmong(
  all: readonly KnownMember[],
  known: KnownMember,
  report: MemberReport | undefined,
  wallMs: number,
): MemberStatus {
  const member = memberOf(known, report, wallMs);
  const isSpare = known.partitions.length === 0 && all.some(({ partitions }) => partitions.length > 0);
  if (!isSpare || !isSilent(member)) return member;
  return { ...member, lag: 0, ...saying('unknown', 'It has no partition.', 'Only a member that has one reports.') };
}

export function isSilent({ reason }: { reason: string }): boolean {
  return reason === 'quiet' || reason === 'unknown';
}

/** Those that have reported lately and are members no longer, unless another has taken their address. */
export function leftOf(
  members: readonly MemberStatus[],
  reports: Iterable<MemberReport>,
  wallMs: number,
): MemberStatus[] {
  const seen = [...members];
  for (const report of [...reports].sort((a, b) => b.atMs - a.atMs)) {
    const left = memberOf({ memberId: report.member, instanceId: '', host: '', partitions: [] }, report, wallMs);
    const isSame = ({ memberId, hostname, url }: MemberStatus): boolean =>
      memberId === left.memberId || (url !== null && url === left.url && hostname === left.hostname);
    if (wallMs - report.atMs >= REPORT_LIFE_MS || seen.some(isSame)) continue;
    const quiet = `Has left the group, and been quiet for ${span(Math.max(0, wallMs - report.atMs))}.`;
    seen.push({ ...left, lag: null, ...saying('left', quiet, `It last said: ${report.headline}`) });
  }
  return seen.slice(members.length);
}

export function worstFirst(a: MemberStatus, b: MemberStatus): number {
  const rankOf = ({ reason, lag }: MemberStatus): number =>
    reason === 'quiet' ? 0 : { bad: 1, warn: 2, faint: lag ? 2 : 3, good: 3 }[toneOf(reason)];
  return rankOf(a) - rankOf(b) || (b.lag ?? 0) - (a.lag ?? 0) || byName(a.name, b.name);
}

/** Another machine's loopback address would lead to some other worker, or to none. */
export function isReachable({ url, hostname }: MemberStatus, fromHostname: string): boolean {
  return (
    url !== null && (hostname === fromHostname || !/^(127\.[\d.]+|\[::1\]|localhost)$/.test(new URL(url).hostname))
  );
}

function saying(reason: string, headline: string, detail = ''): Pick<MemberStatus, 'reason' | 'headline' | 'sentence'> {
  return { reason, headline, sentence: `${headline} ${detail}`.trimEnd() };
}
