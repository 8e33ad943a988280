import type { Settings } from '../config/settings.js';
import { CODES } from '../kafka/addon.js';
import { deliveryError, KafkaError } from '../kafka/errors.js';
import { retentionMsOf, type Metadata, type TopicRights, type TopicSettings } from '../kafka/metadata.js';
import { codecOf, compressFromBytes } from '../kafka/record-size.js';
import type { TopicFacts } from '../protocol/messages.js';
import { SPELL } from '../protocol/spelling.js';

type Worker = Pick<Settings, 'kafka' | 'spelling'>;

/** Kafka's own defaults. */
const MAX_MESSAGE_BYTES = 1_048_588;
const SEGMENT_MS = 7 * 86_400_000;
/** The producer's limit is on a request, which also names the topic and the client. */
const REQUEST_BYTES = 512;

/** What the Postgres helper needs to know of a topic that is read or written. */
export async function factsOf(
  topic: string,
  deadLetterTopic: string | undefined,
  metadata: Pick<Metadata, 'rights' | 'settings'>,
  worker: Worker,
): Promise<TopicFacts> {
  const settingsOf = (name: string): Promise<TopicSettings> => new Promise((done) => metadata.settings(name, done));
  const [rights, settings, ofDeadLetters] = await Promise.all([
    new Promise<TopicRights | Error>((done) => metadata.rights(topic, done)),
    settingsOf(topic),
    deadLetterTopic === undefined ? undefined : settingsOf(deadLetterTopic),
  ]);
  const keptMs = Math.max(keptMsOf(settings), ofDeadLetters ? keptMsOf(ofDeadLetters) : 0);
  return {
    keptMs: Number.isNaN(keptMs) ? undefined : keptMs,
    refusal: refusalOf(topic, rights instanceof Error ? rights : rights.operations, worker),
    partitions: rights instanceof Error ? undefined : rights.partitions,
    limit: limitOf(topic, settings, worker),
    gzippedFromBytes: isGzipped(settings, worker) ? compressFromBytes(worker.kafka) : Infinity,
    needsKey: settings['cleanup.policy']?.includes('compact') ?? false,
  };
}

/** Kafka deletes whole segments, so a record waits for the youngest of its own. NaN when it is not known. */
function keptMsOf(settings: TopicSettings): number {
  return retentionMsOf(settings) + Number(settings['segment.ms'] ?? SEGMENT_MS);
}

/** At gzip's default level. A topic with a codec of its own packs a record anew, and judges it again. */
function isGzipped(settings: TopicSettings, { kafka }: Worker): boolean {
  const kept = (settings['compression.type'] ?? 'producer') === 'producer';
  return kept && (codecOf(kafka) ?? 'gzip') === 'gzip' && !('compression.level' in kafka);
}

function refusalOf(
  topic: string,
  rights: string[] | undefined | Error,
  { kafka, spelling }: Worker,
): TopicFacts['refusal'] {
  const refused = (code: number): TopicFacts['refusal'] => ({
    message: deliveryError(code, topic, SPELL[spelling]).message,
  });
  if (!(rights instanceof Error)) {
    // Whoever sees a topic has some right to it, so an empty list is that of a broker which does not tell.
    return rights?.length && !rights.includes('WRITE') ? refused(CODES.ERR_TOPIC_AUTHORIZATION_FAILED) : undefined;
  }
  const code = rights instanceof KafkaError ? rights.code : undefined;
  if (code === CODES.ERR_TOPIC_AUTHORIZATION_FAILED || code === CODES.ERR_TOPIC_EXCEPTION) return refused(code);
  if (code !== CODES.ERR_UNKNOWN_TOPIC_OR_PART) return { message: rights.message, passing: true };
  return /^(true|t|1)$/i.test(kafka['allow.auto.create.topics'] ?? '') ? undefined : refused(code);
}

function limitOf(topic: string, settings: TopicSettings, { kafka, spelling }: Worker): TopicFacts['limit'] {
  const setting = SPELL[spelling]('kafka.message.max.bytes');
  const ofTopic = Number(settings['max.message.bytes'] ?? Infinity);
  const ofProducer = Number(kafka['message.max.bytes'] ?? Infinity) - REQUEST_BYTES;
  if (ofProducer < ofTopic) return { bytes: ofProducer, advice: `make it smaller, or raise ${setting}` };
  if (ofTopic < Infinity) return { bytes: ofTopic, advice: `make it smaller, or raise max.message.bytes of ${topic}` };
  const advice = `that is Kafka's default. If ${topic} takes more, allow DescribeConfigs on it, or set ${setting} to its limit`;
  return { bytes: MAX_MESSAGE_BYTES, advice };
}
