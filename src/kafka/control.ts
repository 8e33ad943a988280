import type { ControlPort, ControlText } from '../core/common/index.js';
import { controlGroupOf } from '../protocol/control-group.js';
import { CODES } from './addon.js';
import type { Admin } from './admin.js';
import type { KafkaError } from './errors.js';

/** Beyond any log, so that lag monitors find nothing to report in the control group. */
const NO_LAG = Number.MAX_SAFE_INTEGER;

/** Asking again will not help: the principal lacks a right, or the service is not Kafka and lacks the request. */
const REFUSALS: number[] = [
  CODES.ERR_GROUP_AUTHORIZATION_FAILED,
  CODES.ERR_INVALID_GROUP_ID,
  CODES.ERR_INVALID_REQUEST,
  CODES.ERR_POLICY_VIOLATION,
  CODES.ERR_UNSUPPORTED_VERSION,
  CODES.ERR__UNSUPPORTED_FEATURE,
  CODES.ERR__BAD_MSG,
];

/** A text for each partition, kept as the commit metadata of a group that nobody joins. */
export class Noticeboard {
  readonly #admin: Admin;
  readonly #group: string;

  constructor(admin: Admin, group: string) {
    this.#admin = admin;
    this.#group = group;
  }

  async read(): Promise<ControlText[]> {
    const commits = await this.#admin.commits(this.#group);
    return commits.map(({ topic, partition, metadata }) => ({ topic, partition, text: metadata }));
  }

  write(texts: readonly ControlText[]): Promise<void> {
    const commits = texts.map(({ topic, partition, text }) => ({ topic, partition, metadata: text }));
    return this.#admin.commit(
      this.#group,
      commits.map((commit) => ({ ...commit, offset: NO_LAG, leaderEpoch: -1 })),
    );
  }
}

/** `answered` is called after each answer has been given to the core. */
export function controlPortOf(admin: Admin, group: string, answered: () => void): ControlPort {
  const board = new Noticeboard(admin, controlGroupOf(group));
  const failureOf = ({ code, message }: KafkaError) => ({ reason: message, refused: REFUSALS.includes(code) }) as const;
  return {
    read: (done) => void board.read().catch(failureOf).then(done).finally(answered),
    write: (texts, done) =>
      void board
        .write(texts)
        .then(() => undefined, failureOf)
        .then(done)
        .finally(answered),
  };
}
