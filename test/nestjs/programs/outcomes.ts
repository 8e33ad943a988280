// Each record says how its handler and its filter behave.
import { given, gate, note, quick, topic } from './tools.js';
import {
  Catch,
  Controller,
  Inject,
  Injectable,
  Module,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
  ValidationPipe,
} from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  BaseRpcExceptionFilter,
  CONTEXT,
  Ctx,
  EventPattern,
  KafkaContext,
  KafkaRetriableException,
  MessagePattern,
  Payload,
  RpcException,
  Transport,
} from '@nestjs/microservices';
import { IsInt } from 'class-validator';
import { PermanentError, RetryLaterError } from 'keylane';
import { KeylaneServer } from 'keylane/nestjs';
import { concat, EMPTY, mergeMap, of, tap, throwError, timer } from 'rxjs';

const ERRORS = {
  permanent: () => new PermanentError('never'),
  later: () => new RetryLaterError('not now'),
  retriable: () => new KafkaRetriableException(new Error('not now')),
  plain: () => new Error('its own words'),
  wrapped: () => new RpcException(new PermanentError('never')),
};
const FILTERS = {
  rethrows(error) {
    throw error;
  },
  replaces: () => throwError(() => ({ status: 'error' })),
  replacesLater: async () => throwError(() => ({ status: 'error' })),
  returnsNothing: () => undefined,
  extendsBase: (error, host) => new BaseRpcExceptionFilter().catch(error, host),
  swallows: () => EMPTY,
  swallowsLater: async () => undefined,
  makesPermanent() {
    throw ERRORS.permanent();
  },
  makesLater: () => throwError(ERRORS.later),
};

const runs = new Map();
/** It fails three times, which is more than its attempts. */
function run(id, error, inObservable = false) {
  runs.set(id, (runs.get(id) ?? 0) + 1);
  note('ran', { id });
  if (!error || runs.get(id) > 3) return undefined;
  if (inObservable) return concat(of(1), timer(1).pipe(mergeMap(() => throwError(ERRORS[error]))));
  throw ERRORS[error]();
}

@Catch()
class Filter {
  catch(error, host) {
    return FILTERS[host.switchToRpc().getData().filter](error, host);
  }
}

class Guard {
  canActivate(context) {
    const { id, refuse } = context.switchToRpc().getData();
    note('guarded', { id });
    return !refuse;
  }
}

class Interceptor {
  intercept(context, next) {
    const { id } = context.switchToRpc().getData();
    return next.handle().pipe(tap((result) => note('intercepted', { id, result })));
  }
}

class Checked {
  @IsInt()
  quantity: number;
}

let instances = 0;
@Injectable({ scope: Scope.REQUEST })
class Scoped {
  instance = ++instances;
  id: string;

  constructor(@Inject(CONTEXT) { data }) {
    this.id = data.id;
    if (data.unbuildable) run(`${data.id} provider`, data.unbuildable);
  }
}

@Controller()
class Plain {
  @EventPattern(`${topic}.bare`, Transport.KAFKA)
  bare({ id, error, inObservable }) {
    return run(id, error, inObservable);
  }

  @EventPattern(`${topic}.filtered`)
  @UseFilters(Filter)
  async filtered(@Payload() { id, error, inObservable }) {
    return run(id, error, inObservable);
  }

  @EventPattern(`${topic}.checked`)
  @UseGuards(Guard)
  @UseInterceptors(Interceptor)
  checked(@Payload(new ValidationPipe({ transform: true })) value: Checked) {
    return value instanceof Checked;
  }

  @EventPattern(`${topic}.several`)
  several({ id, errors = [] }) {
    return run(`${id} 0`, errors[0]) ?? EMPTY;
  }

  @EventPattern(new RegExp(`${topic.slice(2)}\\.(found|bare)$`, 'g'))
  found(@Payload('id') id, @Ctx() context: KafkaContext) {
    note('found', { id, topic: context.getTopic() });
  }

  @EventPattern(topic)
  async usesContext(@Payload('id') id, @Ctx() context) {
    const consumer = context.getConsumer();
    await context.getHeartbeat()();
    await consumer.commitOffsets([{ topic, partition: 0, offset: '1000' }]);
    await context
      .getProducer()
      .send({ topic: `${topic}.out`, messages: [{ key: id, value: 'v', headers: { h: ['1', '2'] } }] });
    consumer.pause([{ topic: `${topic}.bare` }]);
    consumer.resume([{ topic: `${topic}.bare` }]);
    const refused = await Promise.resolve().then(consumer.seek).catch(String);
    const [attempt, aborted] = [context.getAttempt(), context.getSignal().aborted];
    const text = context.getRecord().text();
    note('context', { id, isKafkas: context instanceof KafkaContext, attempt, aborted, text, refused });
  }

  @MessagePattern('sum', Transport.TCP)
  ofAnotherTransport() {}
}

@Controller()
class PerRecord {
  constructor(private readonly scoped: Scoped) {}

  @EventPattern(`${topic}.several`)
  second({ id, errors = [], waits }) {
    note('scoped', { id, ...this.scoped });
    return run(`${id} 1`, errors[1]) ?? (waits && concat(of(1), gate('observable')));
  }
}

@Controller()
class AlsoPerRecord {
  constructor(private readonly scoped: Scoped) {}

  @EventPattern(`${topic}.several`)
  third({ id }) {
    note('scoped', { id, ...this.scoped });
  }
}

@Module({ controllers: [Plain, PerRecord, AlsoPerRecord], providers: [Scoped] })
class App {}

const strategy = new KeylaneServer({
  ...quick,
  maxAttempts: 2,
  deadLetterTopic: given.dead,
  outageDetection: false,
  deserializer: { deserialize: async ({ value }, { channel }) => ({ pattern: value.pattern ?? channel, data: value }) },
});
// As a monitoring tool's may, this one does not return the promise.
strategy.setOnProcessingStartHook((_, __, done) => void done().catch(() => undefined));
strategy.setOnProcessingEndHook((_, context) => note('ended', { id: context.getMessage().value.id }));
void NestFactory.createMicroservice(App, { strategy, logger: ['fatal'] }).then((app) => app.listen());
