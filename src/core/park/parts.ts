import type { PlacedRoute, Ports } from '../common/index.js';
import type { Failures } from '../failure/index.js';
import type { Intake, IntakeListener } from '../fetch/index.js';
import type { RecordBuffer } from '../records/index.js';
import type { Dispatcher } from '../schedule/index.js';

/** The rest of the route, as parking sees it. */
export interface ParkingParts {
  route: PlacedRoute;
  ports: Ports;
  buffer: RecordBuffer;
  intake: Intake;
  dispatcher: Dispatcher;
  failures: Failures;
  listener: IntakeListener;
  /** Records that retention has deleted end the member, as KAFKA_AUTO_OFFSET_RESET=error asks. */
  lossIsFatal: boolean;
}
