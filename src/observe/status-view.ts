// The status page runs these too, so they may use nothing of Node's.
import { counted, figure, PARKED_REASONS, span } from './wording.js';
import type { ChangeStatus, Status } from './status.js';

const MOST_PARKED_ROWS = 20;

export interface TableView {
  title: string;
  /** Shown in place of no rows. */
  empty: string;
  head: string[];
  /** The columns that hold numbers. */
  numeric: number[];
  rows: string[][];
}

export function identityOf({ group, instanceId, protocol, release, version }: Status): string {
  const parts = [`group ${group}`, instanceId && `instance ${instanceId}`, release && `release ${release}`];
  return [...parts, `${protocol} protocol`, `Keylane ${version}`].filter(Boolean).join(' · ');
}

export function figuresOf(status: Status): [label: string, value: string][] {
  return [
    ['Lag', figure(status.lag)],
    ['Left to do', figure(status.backlog)],
    ['Records a second', figure(status.recordsPerSecond)],
    ['Running', `${figure(status.running)} of ${figure(status.concurrency)}`],
    ['Threads busy', status.threads.map(({ busyRatio }) => `${Math.round(100 * busyRatio)}%`).join(' ')],
  ];
}

export function tablesOf({ partitions, changes, waits = [], routes = [], timestampMs }: Status): TableView[] {
  const shown = <T>(value: T | undefined, show: (value: T) => string = String): string =>
    value === undefined ? '' : show(value);
  const named = (moved: ChangeStatus['partitions']): string => {
    const topics = [...new Set(moved.map(({ topic }) => topic))];
    if (topics.length !== 1 || moved.length > 12) return counted(moved.length, 'partition');
    const numbers = moved.map(({ partition }) => partition).sort((a, b) => a - b);
    return `${topics[0]}:${numbers.join(',')}`;
  };
  const parked = partitions
    .flatMap(({ topic, partition, parkedKeys = [] }) =>
      parkedKeys.map((key) => ({ ...key, place: `${topic}:${partition}:${key.offset}` })),
    )
    .sort((a, b) => (b.ageMs ?? 0) - (a.ageMs ?? 0));
  return [
    {
      title: 'Partitions',
      empty: 'This worker owns none.',
      head: ['Partition', 'State', 'Lag', 'Left to do', 'Commit point', 'Record there', 'Age', 'Attempts', 'Error'],
      numeric: [2, 3, 4, 6, 7],
      rows: partitions.map(({ topic, partition, state, flow, paused, lag, backlog, commitPoint, blocker }) => [
        `${topic}:${partition}`,
        state !== 'active' ? state : paused ? 'paused on request' : flow,
        shown(lag, figure),
        shown(backlog, figure),
        shown(commitPoint),
        shown(blocker?.runningMs, (ms) => `running for ${span(ms)}`) || shown(blocker?.state),
        shown(blocker?.ageMs, span),
        shown(blocker?.attempts),
        shown(blocker?.errorClass),
      ]),
    },
    {
      title: 'Ownership changes',
      empty: 'None yet.',
      head: ['When', 'Change', 'Partitions', 'Kept', 'Trigger', 'Generation', 'Took'],
      numeric: [3, 5, 6],
      rows: changes.map((change) => [
        `${span(Math.max(0, timestampMs - change.timestampMs))} ago`,
        change.kind,
        named(change.partitions),
        figure(change.kept),
        change.trigger,
        String(change.generation),
        span(change.durationMs),
      ]),
    },
    {
      title: 'Waits',
      empty: 'None.',
      head: ['For', 'State', 'What, and what to do'],
      numeric: [0],
      rows: waits.map(({ forMs, stalled, sentence }) => [
        shown(forMs, span),
        stalled ? 'stalled' : 'waiting',
        sentence,
      ]),
    },
    {
      title: 'Routes',
      empty: 'The handler has not loaded yet.',
      head: ['Route', 'Running', 'Left to do', 'Rate limit', 'State'],
      numeric: [1, 2, 3],
      rows: routes.map(({ name, batches, running, concurrency, autoConcurrency, backlog, rateLimit, sentence }) => [
        name,
        `${figure(running)} of ${figure(concurrency)}${batches ? ' batches' : autoConcurrency ? ', auto' : ''}`,
        figure(backlog),
        shown(rateLimit, (perSecond) => `${Number(perSecond.toPrecision(3))}/s`),
        sentence,
      ]),
    },
    {
      title:
        parked.length > MOST_PARKED_ROWS
          ? `Parked keys, ${MOST_PARKED_ROWS} of ${figure(parked.length)}`
          : 'Parked keys',
      empty: 'None.',
      head: ['First record', 'Why', 'Parked for', 'Failing for', 'Age', 'Attempts', 'Error'],
      numeric: [2, 3, 4, 5],
      rows: parked
        .slice(0, MOST_PARKED_ROWS)
        .map(({ place, reason, forMs, failingSinceMs, ageMs, attempts, errorClass }) => [
          place,
          PARKED_REASONS[reason],
          span(forMs),
          shown(failingSinceMs, (sinceMs) => span(Math.max(0, timestampMs - sinceMs))),
          shown(ageMs, span),
          String(attempts),
          shown(errorClass),
        ]),
    },
  ];
}
