import { EventEmitter } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { inspect } from 'node:util';
import {
  KafkaParser,
  Server,
  Transport,
  type CustomTransportStrategy,
  type Deserializer,
  type MessageHandler,
  type ReadPacket,
} from '@nestjs/microservices';
import { RequestContextHost } from '@nestjs/microservices/context/request-context-host.js';
import { KafkaRequestDeserializer } from '@nestjs/microservices/deserializers/kafka-request.deserializer.js';
import { SettingsError } from '../config/settings.js';
import { createConsumer, type Consumer, type ConsumerLogger, type Health } from '../consumer/index.js';
import { PermanentError } from '../handler/errors.js';
import type { Context, KafkaRecord } from '../handler/types.js';
import { messageOf } from '../protocol/thrown.js';
import { KeylaneContext } from './context.js';
import { finished, mostPatient } from './failures.js';
import { hookIntoNest } from './hooks.js';
import { consumerFace } from './kafkajs-faces.js';
import { toMessage, type IncomingMessage } from './messages.js';
import { checkOptions, nestLogger, type KeylaneServerOptions } from './options.js';
import { Patterns } from './patterns.js';

type Events = { error: (error: Error) => void };

const NO_HANDLERS =
  'KeylaneServer has nothing to read: no controller of this application has an @EventPattern for Kafka';

/** A NestJS transport that runs `@EventPattern` methods as a Keylane consumer's handler. */
export class KeylaneServer
  extends Server<Events, 'connected' | 'disconnected' | 'crashed'>
  implements CustomTransportStrategy
{
  /** So it gets the handlers that name Transport.KAFKA, and none that name another. */
  override transportId: Transport | symbol = Transport.KAFKA;
  /** Keylane logs a failed record, so Nest need not. */
  override readonly propagatesEventHandlerErrors = true;

  readonly #options: Omit<KeylaneServerOptions, 'parser' | 'deserializer'> & { logger: ConsumerLogger };
  readonly #parser: KafkaParser;
  readonly #deserializer: Deserializer<unknown, unknown>;
  readonly #patterns = new Patterns();
  readonly #events = new EventEmitter();
  #consumer: Consumer | undefined;
  #initialized: Promise<unknown> | undefined;
  #closed = false;

  constructor(options: KeylaneServerOptions) {
    super();
    checkOptions(options, 'KeylaneServer');
    const { parser, deserializer, logger = nestLogger('KeylaneServer'), ...rest } = options;
    this.#options = { ...rest, logger };
    this.#parser = new KafkaParser(parser);
    this.#deserializer = deserializer ?? new KafkaRequestDeserializer();
    hookIntoNest(this, {
      initializing: (done) => (this.#initialized = done),
      closing: () => this.close(),
    });
  }

  /** Nest would chain a pattern's handlers, and report only the first one's failure. */
  override addHandler(pattern: unknown, handler: MessageHandler, isEventHandler = false, extras = {}): void {
    this.#patterns.add(pattern, handler, isEventHandler);
    // For tools that list a server's patterns.
    this.messageHandlers.set(String(pattern), Object.assign(handler, { isEventHandler, extras }));
  }

  /** It calls back at once, so that the application comes up while Kafka or a topic is away. */
  listen(callback: (error?: unknown) => void): void {
    try {
      this.#start();
    } catch (error) {
      return callback(error);
    }
    callback();
  }

  /** Drains, commits and leaves the group. */
  async close(): Promise<void> {
    this.#closed = true;
    await this.#consumer?.stop();
  }

  /** The consumer's, and it can be asked before the server has started. */
  health(): Health {
    return this.#consumer?.health() ?? { live: true, ready: false };
  }

  /** The consumer, for its `registry`, `status()` and the rest. */
  unwrap<T = Consumer>(): T {
    if (!this.#consumer)
      throw new Error('KeylaneServer has no consumer yet: await startAllMicroservices() or listen() first');
    return this.#consumer as T;
  }

  /** The consumer has stopped for good. With no listener that is an uncaught error, which ends the process. */
  on(event: 'error', listener: Events['error']): void {
    if (event !== 'error') throw new TypeError(`KeylaneServer has only the event 'error', not ${inspect(event)}`);
    this.#events.on(event, listener);
  }

  #start(): void {
    if (this.#closed || this.#consumer)
      throw new Error('A KeylaneServer starts once: create one for each application, in its bootstrap or a useFactory');
    const { problems, topics } = this.#patterns;
    if (problems.length > 0) throw new SettingsError(problems);
    if (topics.length === 0) throw new SettingsError([NO_HANDLERS]);
    const handler = (record: KafkaRecord, context: Context): Promise<void> => this.#handle(record, context, face);
    const consumer = (this.#consumer = createConsumer({ ...this.#options, topics, handler }));
    const face = consumerFace(consumer);
    // Nest, or else `closed`, tells of a failure.
    this.#join(consumer).catch(() => undefined);
    consumer.closed.then(
      () => this._status$.next('disconnected'),
      (error: Error) => this.#crashed(error),
    );
  }

  /** The usual bootstrap starts microservices first and then the application. Records wait for its providers. */
  async #join(consumer: Consumer): Promise<void> {
    await nextTurn();
    await this.#initialized;
    await consumer.start();
    this._status$.next('connected');
  }

  #crashed(error: Error): void {
    // Outside the promise, so that a handler of unhandled rejections cannot leave the service up and idle.
    if (!this.#closed) setImmediate(() => this.#events.emit('error', error));
    this._status$.next('crashed');
    this.#options.logger.error({ event: 'crashed' }, `The consumer has stopped for good: ${error.message}`);
  }

  async #handle(record: KafkaRecord, context: Context, consumer: object): Promise<void> {
    // An application may begin its init() after the consumer has joined.
    await this.#initialized;
    const raw = toMessage(record);
    const message = this.#parse(raw);
    const packet = (await this.#deserializer.deserialize(message, { channel: raw.topic })) as ReadPacket<unknown>;
    const handlers = this.#patterns.handlersOf(String(packet.pattern));
    // Nest would log it and commit.
    if (!handlers) throw new PermanentError(`no @EventPattern matches ${inspect(packet.pattern)}`);
    const nestContext = new KeylaneContext(record, context, raw, message, consumer);
    await this.#instrumented(nestContext, () => runAll(handlers, packet, nestContext));
  }

  #parse(raw: IncomingMessage): unknown {
    try {
      return this.#parser.parse(raw);
    } catch (cause) {
      throw new PermanentError(`Nest's parser refuses the record: ${messageOf(cause)}`, { cause });
    }
  }

  /** Calls the hooks that monitoring tools set. The first need not return its promise, and early Nest 11 has neither. */
  #instrumented(context: KeylaneContext, run: () => Promise<void>): Promise<void> {
    if (!this.onProcessingStartHook) return run();
    return new Promise((resolve, reject) => {
      const started: unknown = this.onProcessingStartHook(this.transportId, context, () => {
        const running = run().finally(() => this.onProcessingEndHook?.(this.transportId, context));
        running.then(resolve, reject);
        return running;
      });
      Promise.resolve(started).catch(reject);
    });
  }
}

/** Every handler runs to its end, whatever becomes of the others. */
async function runAll(
  handlers: readonly MessageHandler[],
  { pattern, data }: ReadPacket<unknown>,
  context: KeylaneContext,
): Promise<void> {
  if (handlers.length === 1) return finished(handlers[0](data, context));
  // Given one request ahead of their arguments, they share its request-scoped providers.
  const request = RequestContextHost.create(pattern as string, data, context);
  const results = await Promise.allSettled(
    handlers.map((handler: (...args: unknown[]) => unknown) => finished(handler(request, data, context))),
  );
  const failures = results.flatMap((result) => (result.status === 'rejected' ? [result.reason as unknown] : []));
  if (failures.length > 0) throw mostPatient(failures);
}
