import type { Logger } from 'pino';
import { CODES } from '../kafka/addon.js';
import { diagnose } from '../kafka/errors.js';
import type { Wiring } from './wiring.js';

const JOIN_PATIENCE_MS = 10_000;
const UNANSWERED_AGAIN_MS = 1000;
const MISSING_AGAIN_MS = 30_000;
const NOT_JOINED_ADVICE =
  'Not in the group yet. If its members use cooperative-sticky, the broker cannot convert it to KAFKA_GROUP_PROTOCOL=consumer while they run: this member joins when the last has stopped';

/** Under KIP-848 librdkafka says nothing of a missing topic, or of a classic group that the broker will not convert. */
export function reportSilentProblems(
  wiring: Wiring,
  topics: readonly string[],
  log: Logger,
  running: () => boolean,
): void {
  const lookFor = (names: readonly string[]): void => {
    if (!running() || names.length === 0) return;
    wiring.consumer.topicIds(names, (ids) => {
      if (ids instanceof Error) return void setTimeout(lookFor, UNANSWERED_AGAIN_MS, names).unref();
      const missing = names.filter((name) => !ids.has(name));
      for (const name of missing) {
        const message = `Subscribed topic not available: ${name}`;
        wiring.problem(diagnose({ code: CODES.ERR_UNKNOWN_TOPIC_OR_PART, message }));
      }
      setTimeout(lookFor, MISSING_AGAIN_MS, missing).unref();
    });
  };
  lookFor(topics.filter((topic) => !topic.startsWith('^')));
  setTimeout(() => {
    if (running() && !wiring.joined) log.warn({ event: 'not-joined' }, NOT_JOINED_ADVICE);
  }, JOIN_PATIENCE_MS).unref();
}
