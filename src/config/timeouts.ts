import type { Findings } from './findings.js';
import type { Properties } from './properties.js';
import type { Values } from './schema.js';

const DEFAULT_SESSION_MS = 45_000;
const DEFAULT_MAX_POLL_MS = 300_000;
/** Members hear of a rebalance at their next heartbeat, so each round of one lasts about this long. */
const DEFAULT_HEARTBEAT_MS = 1000;
/** The broker's defaults under KIP-848, which a member cannot ask for. */
export const BROKER_SESSION_MS = 45_000;
export const BROKER_HEARTBEAT_MS = 5000;
const CONSUMER_PROTOCOL_LEASE_MS = (2 * BROKER_SESSION_MS) / 3;

export interface Timeouts {
  drainMs: number;
  leaseMs: number;
  maxPollMs: number;
  /** Undefined under KIP-848, where the broker sets them. */
  sessionMs: number | undefined;
  heartbeatMs: number | undefined;
}

/** Names the timeouts that contradict each other. A default gives way, and a value that was chosen is refused. */
export function reconcileTimeouts(
  settings: Values,
  drainIsChosen: boolean,
  properties: Properties,
  findings: Findings,
): Timeouts {
  const { spell } = findings;
  const maxPollMs = Number(properties['max.poll.interval.ms'] ?? DEFAULT_MAX_POLL_MS);
  let drainMs = settings.drainTimeout;
  const drainLimits = { shutdownTimeout: settings.shutdownTimeout, 'kafka.max.poll.interval.ms': maxPollMs };
  for (const [name, limitMs] of Object.entries(drainLimits)) {
    if (drainMs < limitMs) continue;
    const conflict = `${spell('drainTimeout')} (${drainMs}ms) must be shorter than ${spell(name)} (${limitMs}ms), or no time is left to commit`;
    if (drainIsChosen) findings.problems.push(conflict);
    else findings.warnings.push(`${conflict}: using ${(drainMs = limitMs / 2)}ms`);
  }

  const classic = properties['group.protocol'] !== 'consumer';
  const sessionMs = classic ? Number(properties['session.timeout.ms'] ?? DEFAULT_SESSION_MS) : undefined;
  let heartbeatMs: number | undefined;
  let safeLeaseMs = maxPollMs;
  let leaseMs = Math.min(CONSUMER_PROTOCOL_LEASE_MS, (2 * maxPollMs) / 3);
  if (sessionMs !== undefined) {
    heartbeatMs = Number(
      properties['heartbeat.interval.ms'] ?? Math.ceil(Math.min(DEFAULT_HEARTBEAT_MS, sessionMs / 4)),
    );
    const tooClose = `${spell('kafka.heartbeat.interval.ms')} (${heartbeatMs}) is too close to ${spell('kafka.session.timeout.ms')} (${sessionMs}): one late heartbeat would cost the membership. Keep it to a third`;
    if (heartbeatMs > sessionMs / 2) findings.problems.push(tooClose);
    else if (heartbeatMs > sessionMs / 3) findings.warnings.push(tooClose);
    if (maxPollMs < sessionMs) {
      findings.problems.push(
        `${spell('kafka.max.poll.interval.ms')} (${maxPollMs}) must be at least ${spell('kafka.session.timeout.ms')} (${sessionMs})`,
      );
    }
    safeLeaseMs = sessionMs - heartbeatMs;
    leaseMs = Math.min(safeLeaseMs, (2 * sessionMs) / 3);
  }
  const chosenLeaseMs = settings.ownershipLease;
  if (chosenLeaseMs !== undefined && chosenLeaseMs > safeLeaseMs) {
    const limit = classic
      ? `${spell('kafka.session.timeout.ms')} less one heartbeat`
      : spell('kafka.max.poll.interval.ms');
    findings.problems.push(
      `${spell('ownershipLease')} (${chosenLeaseMs}ms) is longer than ${limit} (${safeLeaseMs}ms), so records could start after another member has taken over`,
    );
  }
  return { drainMs, leaseMs: chosenLeaseMs ?? leaseMs, maxPollMs, sessionMs, heartbeatMs };
}
