import type { Findings } from './environment.js';
import type { Properties } from './kafka-properties.js';
import type { VariableName, Variables } from './schema.js';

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
  variables: Variables,
  chosen: (name: VariableName) => boolean,
  properties: Properties,
  findings: Findings,
): Timeouts {
  const maxPollMs = Number(properties['max.poll.interval.ms'] ?? DEFAULT_MAX_POLL_MS);
  let drainMs = variables.KEYLANE_DRAIN_TIMEOUT;
  const drainLimits = {
    KEYLANE_SHUTDOWN_TIMEOUT: variables.KEYLANE_SHUTDOWN_TIMEOUT,
    KAFKA_MAX_POLL_INTERVAL_MS: maxPollMs,
  };
  for (const [name, limitMs] of Object.entries(drainLimits)) {
    if (drainMs < limitMs) continue;
    const conflict = `KEYLANE_DRAIN_TIMEOUT (${drainMs}ms) must be shorter than ${name} (${limitMs}ms), or no time is left to commit`;
    if (chosen('KEYLANE_DRAIN_TIMEOUT')) findings.problems.push(conflict);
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
    const tooClose = `KAFKA_HEARTBEAT_INTERVAL_MS (${heartbeatMs}) is too close to KAFKA_SESSION_TIMEOUT_MS (${sessionMs}): one late heartbeat would cost the membership. Keep it to a third`;
    if (heartbeatMs > sessionMs / 2) findings.problems.push(tooClose);
    else if (heartbeatMs > sessionMs / 3) findings.warnings.push(tooClose);
    if (maxPollMs < sessionMs) {
      findings.problems.push(
        `KAFKA_MAX_POLL_INTERVAL_MS (${maxPollMs}) must be at least KAFKA_SESSION_TIMEOUT_MS (${sessionMs})`,
      );
    }
    safeLeaseMs = sessionMs - heartbeatMs;
    leaseMs = Math.min(safeLeaseMs, (2 * sessionMs) / 3);
  }
  const chosenLeaseMs = variables.KEYLANE_OWNERSHIP_LEASE;
  if (chosenLeaseMs !== undefined && chosenLeaseMs > safeLeaseMs) {
    const limit = classic ? 'KAFKA_SESSION_TIMEOUT_MS less one heartbeat' : 'KAFKA_MAX_POLL_INTERVAL_MS';
    findings.problems.push(
      `KEYLANE_OWNERSHIP_LEASE (${chosenLeaseMs}ms) is longer than ${limit} (${safeLeaseMs}ms), so records could start after another member has taken over`,
    );
  }
  return { drainMs, leaseMs: chosenLeaseMs ?? leaseMs, maxPollMs, sessionMs, heartbeatMs };
}
