/** The row `trickle`, for longer and into a batch handler. */
import { programOf } from '../install.js';
import { measure, type Rig } from '../measure.js';
import type { Figures } from '../results.js';
import { LIVE, type Row } from '../rows.js';
import { LATENCY } from './scenarios.js';

const ROW: Row = {
  name: 'latency',
  title: 'A trickle into a batch handler',
  topic: LIVE,
  load: { kind: 'live', perSecond: LATENCY.perSecond, seconds: LATENCY.seconds },
  work: { kind: 'latency' },
  beside: [],
};

/** The topic `LIVE` must exist. */
export function measureLatency(rig: Rig, scale: number): Promise<Figures> {
  const env = { ...rig.env, KEYLANE_HANDLER: programOf('batch'), KEYLANE_BATCH_WAIT: `${LATENCY.batchWaitMs}ms` };
  return measure({ ...rig, env }, { row: ROW, contender: 'keylane', scale });
}
