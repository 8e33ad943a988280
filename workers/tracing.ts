/** Spans by OpenTelemetry's messaging conventions. None holds a key or a value. */
import { defaultTextMapSetter, ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import type { Attributes, Context, ContextManager, Link, Span, SpanOptions } from '@opentelemetry/api';
import type { TextMapGetter, TextMapPropagator, TracerProvider } from '@opentelemetry/api';
import { GROUP_MARK, type Marked } from '../src/handler/marks.js';
import type { KafkaRecord } from '../src/handler/types.js';
import { decodeHeaders, encodeHeaders } from '../src/protocol/headers.js';
import type { Failure, OutgoingRecord } from '../src/protocol/messages.js';
import type { Sendable } from '../src/protocol/outgoing-slab.js';

/** Where every copy of the API keeps what an SDK has registered. */
const REGISTERED = Symbol.for('opentelemetry.js.api.1');
const TRACER = 'keylane';

type Provider = TracerProvider & { getDelegate?(): Provider; forceFlush?(): Promise<void> };

/** Our copy of the API would ignore what an older copy has registered, though all that is used here is in 1.0. */
function registered(): { trace?: Provider; context?: ContextManager; propagation?: TextMapPropagator } {
  return (Reflect.get(globalThis, REGISTERED) as object | undefined) ?? {};
}

const HEADERS: TextMapGetter<KafkaRecord> = {
  get: (record, name) => record.headerText(name) ?? undefined,
  keys: (record) => record.headers.map(({ key }) => key),
};

/** By the context of its call, so that a call that is not traced carries no field for it. */
export const traces = new WeakMap<object, CallTrace>();

export function hasSdk(): boolean {
  return registered().trace !== undefined;
}

/** A worker thread ends without the events on which an SDK would send its last spans. */
export async function flushSpans(): Promise<void> {
  // The exporter reports its own failures, and a handler's teardown may have shut it down.
  await registered()
    .trace?.getDelegate?.()
    .forceFlush?.()
    .catch(() => undefined);
}

/** The span of one call of a handler. */
export class CallTrace {
  readonly #span: Span;
  readonly #context: Context;
  readonly #ofBatch: boolean;

  /** A record's span is a child of its producer's. A batch has many producers, so it starts a trace and links to them. */
  constructor(subject: (KafkaRecord & Marked) | readonly (KafkaRecord & Marked)[], attempt: number) {
    const ofBatch = (this.#ofBatch = !('topic' in subject));
    const records = [subject].flat();
    const [first] = records;
    const topic = records.every((record) => record.topic === first.topic) ? first.topic : undefined;
    const attributes = {
      ...operation('process', topic),
      'messaging.consumer.group.name': first[GROUP_MARK],
      'keylane.attempt': attempt,
      ...(ofBatch ? { 'messaging.batch.message_count': records.length } : placeOf(first)),
    };
    // Never the active context, which is that of whatever ran last in this thread.
    const parent = ofBatch ? ROOT_CONTEXT : contextOf(first);
    const options = { kind: SpanKind.CONSUMER, attributes, links: ofBatch ? records.flatMap(linkTo) : [] };
    this.#span = startSpan(topic ? `process ${topic}` : 'process', options, parent);
    this.#context = trace.setSpan(parent, this.#span);
  }

  run<T>(call: () => T): T {
    const { context } = registered();
    return context ? context.with(this.#context, call) : call();
  }

  send(record: Sendable): [Sendable, (error?: Error) => void] {
    return traceSend(record, this.#current());
  }

  /** For an event that is stored: it carries the handler's context, whichever attempt sends it. */
  stamp(record: OutgoingRecord): OutgoingRecord {
    return carrying(record, this.#current());
  }

  /** A batch's dead letter stays in its own record's trace, by the headers that it has. */
  failed(failure: Failure): Failure {
    markFailed(this.#span, failure);
    return this.#ofBatch ? failure : { ...failure, traceHeaders: headersOf(this.#context) };
  }

  end(): void {
    this.#span.end();
  }

  #current(): Context {
    const active = registered().context?.active();
    return active && trace.getSpan(active) ? active : this.#context;
  }
}

/** Starts the span of a produced record, and returns the record with its context, and what ends the span. */
export function traceSend(
  record: Sendable,
  parent = registered().context?.active() ?? ROOT_CONTEXT,
): [Sendable, (error?: Error) => void] {
  const options = { kind: SpanKind.PRODUCER, attributes: operation('send', record.topic) };
  const span = startSpan(`send ${record.topic}`, options, parent);
  const end = (error?: Error): void => {
    if (error) markFailed(span, error);
    span.end();
  };
  return [carrying(record, trace.setSpan(parent, span)), end];
}

function startSpan(name: string, options: SpanOptions, parent: Context): Span {
  // An SDK that has been taken away again leaves the API's own provider, which records nothing.
  return (registered().trace ?? trace).getTracer(TRACER).startSpan(name, options, parent);
}

function carrying<Given extends Sendable>(record: Given, carried: Context): Given {
  const added = headersOf(carried);
  // A handler that passes a context on by itself knows best which.
  if (decodeHeaders(Buffer.from(record.headerBlock)).some(({ key }) => Object.hasOwn(added, key))) return record;
  return { ...record, headerBlock: new Uint8Array(Buffer.concat([record.headerBlock, encodeHeaders(added)])) };
}

function operation(name: 'process' | 'send', topic: string | undefined): Attributes {
  return {
    'messaging.system': 'kafka',
    'messaging.operation.name': name,
    'messaging.operation.type': name,
    'messaging.destination.name': topic,
  };
}

function placeOf({ topic, partition, offset, value }: KafkaRecord): Attributes {
  return {
    'messaging.destination.name': topic,
    'messaging.destination.partition.id': String(partition),
    'messaging.kafka.offset': offset,
    ...(value === null && { 'messaging.kafka.message.tombstone': true }),
  };
}

function contextOf(record: KafkaRecord): Context {
  return registered().propagation?.extract(ROOT_CONTEXT, record, HEADERS) ?? ROOT_CONTEXT;
}

function linkTo(record: KafkaRecord): Link[] {
  const producer = trace.getSpanContext(contextOf(record));
  return producer ? [{ context: producer, attributes: placeOf(record) }] : [];
}

function headersOf(carried: Context): Record<string, string> {
  const headers: Record<string, string> = {};
  registered().propagation?.inject(carried, headers, defaultTextMapSetter);
  return headers;
}

function markFailed(span: Span, { name, message, stack }: Pick<Failure, 'name' | 'message' | 'stack'>): void {
  span.recordException({ name, message, stack });
  span.setAttribute('error.type', name).setStatus({ code: SpanStatusCode.ERROR, message });
}
