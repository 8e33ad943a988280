import { SPELL, type Spell } from '../protocol/spelling.js';
import { CODES, type NativeError } from './addon.js';

/** Codes that are newer than node-rdkafka's table. */
const UNRELEASED_INSTANCE_ID = 111;
const UNSUPPORTED_ASSIGNOR = 112;

export class KafkaError extends Error {
  override readonly name = 'KafkaError';
  readonly code: number;

  constructor(code: number, message = '') {
    super(message || describe(code));
    this.code = code;
  }
}

/** Why a record was not acknowledged. */
export class DeliveryError extends KafkaError {
  readonly topic: string;
  readonly mayBeWritten: boolean;

  constructor({ code, message }: KafkaError, topic: string, mayBeWritten: boolean) {
    super(code, message);
    this.topic = topic;
    this.mayBeWritten = mayBeWritten;
  }
}

function describe(code: number): string {
  const name = Object.entries(CODES).find(([, value]) => value === code)?.[0];
  return name?.replace(/^ERR_+/, '') ?? `Kafka error ${code}`;
}

export type Cause =
  | 'unreachable'
  | 'authentication'
  | 'token'
  | 'tls'
  | 'authorization'
  | 'missing_topic'
  | 'strategy'
  | 'session_timeout'
  | 'fenced'
  | 'max_poll'
  | 'other';

export interface Diagnosis {
  cause: Cause;
  /** What happened and what to do. */
  advice: string;
  /** librdkafka's own words. */
  detail: string;
}

const adviceIn = (spell: Spell): [codes: number[], cause: Cause, advice: string][] => [
  [
    [CODES.ERR__TRANSPORT, CODES.ERR__ALL_BROKERS_DOWN, CODES.ERR__RESOLVE, CODES.ERR__TIMED_OUT],
    'unreachable',
    `A Kafka broker cannot be reached; trying again. If it lasts, check ${spell('kafka.bootstrap.servers')} and ${spell('kafka.security.protocol')}`,
  ],
  [
    [CODES.ERR__AUTHENTICATION, CODES.ERR_SASL_AUTHENTICATION_FAILED],
    'authentication',
    `Authentication failed: check ${spell('kafka.sasl.mechanism')}, and ${spell('kafka.sasl.username')} and ${spell('kafka.sasl.password')} or the source of tokens`,
  ],
  [
    [CODES.ERR__SSL],
    'tls',
    `The TLS handshake failed. If the broker's certificate is not trusted, name its authority in ${spell('kafka.ssl.ca.location')}; if the broker wants ours, check ${spell('kafka.ssl.certificate.location')} and ${spell('kafka.ssl.key.location')}`,
  ],
  [
    [CODES.ERR_TOPIC_AUTHORIZATION_FAILED],
    'authorization',
    `Not authorized for a topic: this principal needs an ACL that allows Read on each topic in ${spell('topics')}`,
  ],
  [
    [CODES.ERR_GROUP_AUTHORIZATION_FAILED],
    'authorization',
    `Not authorized for the group: this principal needs an ACL that allows Read on the group in ${spell('kafka.group.id')}`,
  ],
  [
    [CODES.ERR_UNKNOWN_TOPIC_OR_PART, CODES.ERR__UNKNOWN_TOPIC],
    'missing_topic',
    `A topic in ${spell('topics')} does not exist; its work starts when it appears`,
  ],
  [
    [CODES.ERR_INCONSISTENT_GROUP_PROTOCOL, UNSUPPORTED_ASSIGNOR],
    'strategy',
    `The group does not share this member's assignment strategy. Set ${spell('kafka.partition.assignment.strategy')} (${spell('kafka.group.remote.assignor')} under KIP-848) to the group's, or stop every member before changing it`,
  ],
  [
    [CODES.ERR_INVALID_SESSION_TIMEOUT],
    'session_timeout',
    `The broker refuses ${spell('kafka.session.timeout.ms')}: choose a value between its group.min.session.timeout.ms and group.max.session.timeout.ms`,
  ],
  [
    [CODES.ERR_FENCED_INSTANCE_ID, UNRELEASED_INSTANCE_ID],
    'fenced',
    `This member is fenced: another process uses the same ${spell('kafka.group.instance.id')}. Give each its own`,
  ],
  [
    [CODES.ERR__MAX_POLL_EXCEEDED],
    'max_poll',
    `The main thread did not poll within ${spell('kafka.max.poll.interval.ms')}, so the member left the group and joins again. Look for a starved or frozen process, or a blocked stdout`,
  ],
];

/** librdkafka names some errors by where they happened, and only its words tell why. */
function trueCode({ code, message }: NativeError): number {
  // Under TLS 1.3 a broker refuses our certificate after the handshake, so librdkafka sees only a read that failed.
  if (code === CODES.ERR__TRANSPORT && /SSL alert number/.test(message)) return CODES.ERR__SSL;
  // The connection failed before any credential was sent.
  if (code === CODES.ERR__AUTHENTICATION && /handshake failed: Local: (Broker transport|Timed out)/.test(message))
    return CODES.ERR__TRANSPORT;
  return code;
}

export function diagnose(error: NativeError, spell = SPELL.variable): Diagnosis {
  const code = trueCode(error);
  const [, cause, advice] = adviceIn(spell).find(([codes]) => codes.includes(code)) ?? [
    [],
    'other',
    `Kafka reports ${describe(code)}`,
  ];
  return { cause, advice, detail: error.message };
}

/** What a producer's error means. The rights and topics that it lacks are not the consumer's. */
export function diagnoseProducer(error: NativeError, spell = SPELL.variable): Diagnosis {
  const detail = error.message;
  switch (error.code) {
    // The answer to InitProducerId. Since Kafka 2.8, Write on any one topic is enough for that.
    case CODES.ERR_CLUSTER_AUTHORIZATION_FAILED:
    case CODES.ERR_TOPIC_AUTHORIZATION_FAILED:
      return {
        cause: 'authorization',
        advice: `Not authorized to produce: this principal needs an ACL that allows Write on ${spell('deadLetterTopic')} and on each topic that the handler produces to. Brokers before Kafka 2.8 also want IdempotentWrite on the cluster`,
        detail,
      };
    default: {
      const diagnosis = diagnose(error, spell);
      if (['unreachable', 'authentication', 'tls'].includes(diagnosis.cause)) return diagnosis;
      const advice = `The producer has failed with ${describe(error.code)}; trying again. If it lasts, look in the broker's log`;
      return { cause: 'other', advice, detail };
    }
  }
}

/** Why a record was not written to this topic, and what to do where that is known. */
export function deliveryError(code: number, topic: string, spell = SPELL.variable): KafkaError {
  const name = describe(code);
  switch (code) {
    case CODES.ERR_TOPIC_AUTHORIZATION_FAILED:
      return new KafkaError(code, `${name}: this principal needs an ACL that allows Write on ${topic}`);
    case CODES.ERR__UNKNOWN_TOPIC:
    case CODES.ERR_UNKNOWN_TOPIC_OR_PART:
      return new KafkaError(
        code,
        `${name}: check the spelling, or create ${topic}. The broker is asked to only with ${spell('kafka.allow.auto.create.topics')}=true`,
      );
    case CODES.ERR__UNKNOWN_PARTITION:
      return new KafkaError(code, `${name}: ${topic} has no such partition`);
    default:
      return new KafkaError(code);
  }
}

/** The record went down with its producer. */
export function isAbandoned(code: number): boolean {
  return code === CODES.ERR__FATAL || code === CODES.ERR__PURGE_QUEUE || code === CODES.ERR__PURGE_INFLIGHT;
}

const PASSING: number[] = [
  CODES.ERR__MSG_TIMED_OUT,
  CODES.ERR__QUEUE_FULL,
  CODES.ERR_NOT_ENOUGH_REPLICAS,
  CODES.ERR_NOT_ENOUGH_REPLICAS_AFTER_APPEND,
  // librdkafka retries these, and gives them to us only when KAFKA_RETRIES has run out.
  CODES.ERR__TRANSPORT,
  CODES.ERR_REQUEST_TIMED_OUT,
  CODES.ERR_LEADER_NOT_AVAILABLE,
  CODES.ERR_NOT_LEADER_FOR_PARTITION,
  CODES.ERR_KAFKA_STORAGE_ERROR,
  // The batch that meets the producer's own failure gets its code.
  CODES.ERR_CLUSTER_AUTHORIZATION_FAILED,
  CODES.ERR_OUT_OF_ORDER_SEQUENCE_NUMBER,
  CODES.ERR_UNKNOWN_PRODUCER_ID,
  CODES.ERR_INVALID_PRODUCER_EPOCH,
  // Event Hubs answers so when it throttles.
  CODES.ERR_POLICY_VIOLATION,
  // It shared a batch with a record that the broker refused.
  CODES.ERR__INVALID_DIFFERENT_RECORD,
];

/** Whether the record is not at fault, and the same one may be accepted later. */
export function isPassing({ code }: KafkaError): boolean {
  return isAbandoned(code) || PASSING.includes(code);
}

export function isTooLarge({ code }: KafkaError): boolean {
  return code === CODES.ERR_MSG_SIZE_TOO_LARGE || code === CODES.ERR_RECORD_LIST_TOO_LARGE;
}
