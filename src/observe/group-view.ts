import { setTimeout as sleep } from 'node:timers/promises';
import { nameOf } from '../core/common/index.js';
import { ControlEntries } from '../core/steer/index.js';
import type { Admin } from '../kafka/admin.js';
import { CommitStore } from '../kafka/control.js';
import { monotonicMs } from '../protocol/clock.js';
import { controlGroupOf } from '../protocol/control-group.js';
import { QUIET_MS, REPORT_INTERVAL_MS, REPORT_LIFE_MS, type MemberReport } from '../protocol/member-report.js';
import type { TopicPartition } from '../protocol/messages.js';
import type { Spell } from '../protocol/spelling.js';
import { isSilent, leftOf, memberAmong, memberOf, nameOfMember, worstFirst } from './members.js';
import type { GroupStatus, KnownMember } from './members.js';
import { pausesOf } from './pauses.js';
import type { Summary } from './status.js';
import { span } from './wording.js';

/** However many look, Kafka is asked no more often. Each refusal is a line in the broker's log. */
const ASK_MS = 900;
const ASK_AFTER_FAILURE_MS = 5000;
const PATIENCE_MS = 1000;
/** A headline is short, but may quote an error's class. */
const MOST_HEADLINE = 400;

interface Reading {
  wallMs: number;
  members: KnownMember[];
  entries: ControlEntries;
  /** By member, each with its time by our clock where we have seen it arrive. */
  reports: Map<string, MemberReport>;
}

/** This member's report, and the whole group as its page shows it. It asks Kafka only while somebody looks. */
export class GroupView {
  /** Of this member's page, once it has one. */
  url: string | undefined;

  readonly #group: string;
  readonly #summary: () => Summary;
  #admin: Admin | undefined;
  #reading: Reading | undefined;
  #problem: string | undefined;
  #asking: Promise<void> | undefined;
  #askedAtMs = 0;
  #askAtMs = 0;
  /** By partition, for the members that do not say. */
  #lags = new Map<string, number>();
  #measuring = false;
  #everDescribed = false;

  constructor(admin: Admin | undefined, group: string, spell: Spell, summary: () => Summary) {
    this.#admin = admin;
    this.#group = group;
    this.#summary = summary;
    if (!admin) this.#problem = `The group is not shown under ${spell('control')}=off. To see it: \`keylane group\``;
  }

  /** A status that cannot be made must not stop the work. Whoever asks for it over HTTP has the error logged. */
  report(): MemberReport | undefined {
    try {
      return this.#reportOf(this.#summary());
    } catch {
      return undefined;
    }
  }

  async status(): Promise<GroupStatus> {
    if (this.#admin && !this.#asking && monotonicMs() >= this.#askAtMs) {
      this.#askedAtMs = monotonicMs();
      this.#asking = this.#ask(this.#admin).finally(() => (this.#asking = undefined));
    }
    const leftMs = this.#askedAtMs + PATIENCE_MS - monotonicMs();
    if (this.#asking && leftMs > 0) await Promise.race([this.#asking, sleep(leftMs, undefined, { ref: false })]);

    const summary = this.#summary();
    const own = this.#reportOf(summary);
    const self = {
      group: this.#group,
      memberId: own.member,
      name: nameOfMember(own, summary.instanceId),
      hostname: own.host,
    };
    const problem = this.#explainProblem();
    if (!this.#reading) return { ...self, members: [], left: [], pauses: [], problem };
    // Ages are as of the reading, or all would seem quiet to a member that is itself cut off.
    const { wallMs, entries, reports } = this.#reading;
    const members = this.#reading.members.map((known, _, all) => {
      const member = memberAmong(all, known, known.memberId === own.member ? own : reports.get(known.memberId), wallMs);
      const lags = known.partitions.map((partition) => this.#lags.get(nameOf(partition)) ?? NaN);
      const lag = lags.reduce((a, b) => a + b, 0);
      return isSilent(member) && lags.length > 0 && lag >= 0 ? { ...member, lag } : member;
    });
    const partitions = [...entries.partitions, ...members.flatMap((member) => member.partitions)];
    const paused = [...new Map(partitions.map((each) => [nameOf(each), each])).values()].map((each) => ({
      ...each,
      pauses: [entries.pauseOf(each) ?? []].flat(),
    }));
    const left = leftOf(members, reports.values(), wallMs);
    return { ...self, members: members.sort(worstFirst), left, pauses: pausesOf(paused), problem };
  }

  /** Before its client is closed. */
  close(): void {
    this.#admin = undefined;
  }

  #reportOf({
    memberId: member,
    host,
    lag,
    reason,
    headline,
    evidence,
    remedy,
    timestampMs: atMs,
  }: Summary): MemberReport {
    const detail = `${evidence} ${remedy}`.trim() || undefined;
    return { member, host, url: this.url, lag, reason, headline: headline.slice(0, MOST_HEADLINE), detail, atMs };
  }

  #explainProblem(): string | undefined {
    const late = this.#asking && monotonicMs() - this.#askedAtMs >= (this.#reading ? REPORT_INTERVAL_MS : 0);
    const problem = late ? 'Kafka has not answered about the group.' : this.#problem;
    const ageMs = Date.now() - (this.#reading?.wallMs ?? Infinity);
    return problem && ageMs > REPORT_INTERVAL_MS ? `${problem} This is how it stood ${span(ageMs)} ago.` : problem;
  }

  async #ask(admin: Admin): Promise<void> {
    const control = controlGroupOf(this.#group);
    const [described, texts] = await Promise.allSettled([
      admin.describeGroup(this.#group),
      new CommitStore(admin, control).read(),
    ]);
    const why = ({ reason }: PromiseRejectedResult): string => (reason as Error).message;
    this.#problem = undefined;
    if (described.status === 'rejected')
      this.#problem = `Kafka does not describe the group (${why(described)}), so members may be missing.`;
    else if (texts.status === 'rejected')
      this.#problem = `The other members' reasons are in the group ${control}, which cannot be read (${why(texts)}).`;
    this.#askAtMs = this.#askedAtMs + (this.#problem ? ASK_AFTER_FAILURE_MS : ASK_MS);
    if (described.status === 'fulfilled') this.#everDescribed = true;
    else if (this.#everDescribed || texts.status === 'rejected') return;

    const wallMs = Date.now();
    const entries = new ControlEntries(texts.status === 'fulfilled' ? texts.value : []);
    const reports = new Map([...entries.reports].map(([id, report]) => [id, this.#byOurClock(report, wallMs)]));
    // Some services describe no group. Its members are then those that report.
    const known =
      described.status === 'fulfilled'
        ? described.value.members
        : [...reports.values()]
            .filter(({ atMs }) => wallMs - atMs < REPORT_LIFE_MS)
            .map(({ member, host }) => ({ memberId: member, instanceId: '', host, partitions: [] }));
    const members = known.map(({ memberId, instanceId, host, partitions }) => ({
      memberId,
      instanceId,
      host,
      partitions,
    }));
    if (texts.status === 'fulfilled') this.#keepErased(members, reports, wallMs);
    this.#reading = { wallMs, members, entries, reports };
    const silent = members.filter((each) => isSilent(memberOf(each, reports.get(each.memberId), wallMs)));
    this.#measure(silent.flatMap(({ partitions }) => partitions));
  }

  /** A command takes the reports off an entry, and a quiet member does not write its own again. */
  #keepErased(members: readonly KnownMember[], reports: Map<string, MemberReport>, wallMs: number): void {
    const before = this.#reading;
    if (!before) return;
    for (const { memberId } of members) {
      const last = before.reports.get(memberId);
      if (!last || reports.has(memberId)) continue;
      // One that was well when somebody last looked, long ago, has probably reported since.
      if (wallMs - before.wallMs < QUIET_MS || before.wallMs - last.atMs >= QUIET_MS) reports.set(memberId, last);
    }
  }

  /** A report that has changed between two close readings is new, whatever its writer's clock says. */
  #byOurClock(report: MemberReport, wallMs: number): MemberReport {
    const before = this.#reading;
    const stored = before?.entries.reports.get(report.member);
    if (!before || !stored) return report;
    if (stored.atMs === report.atMs) return before.reports.get(report.member) ?? report;
    return wallMs - before.wallMs < REPORT_INTERVAL_MS ? { ...report, atMs: wallMs } : report;
  }

  /** Nobody waits for it, because it waits for leaders. */
  #measure(partitions: readonly TopicPartition[]): void {
    const admin = this.#admin;
    if (partitions.length === 0) this.#lags = new Map();
    if (!admin || this.#measuring || partitions.length === 0) return;
    this.#measuring = true;
    void Promise.all([admin.commits(this.#group), admin.offsets(partitions, 'end')])
      .then(([commits, ends]) => {
        const offsets = new Map(commits.map((commit) => [nameOf(commit), commit.offset]));
        const lagOf = (name: string, end: number): number => Math.max(0, end - (offsets.get(name) ?? NaN));
        return partitions.map((each, i) => [nameOf(each), lagOf(nameOf(each), ends[i])] as const);
      })
      .catch(() => [])
      .then((lags) => {
        this.#lags = new Map(lags);
        this.#measuring = false;
      });
  }
}
