import { BadRequestException, Catch, Inject, type ArgumentsHost, type RpcExceptionFilter } from '@nestjs/common';
import { ClientProxy, type KafkaContext } from '@nestjs/microservices';
import type { Observable } from 'rxjs';
import { ORDERS_TOPIC } from './settings.js';

/** Tells other services of an invalid order. Its record finishes when Kafka has that event. */
@Catch(BadRequestException)
export class RejectFilter implements RpcExceptionFilter {
  constructor(@Inject('KAFKA') private readonly kafka: ClientProxy) {}

  catch(exception: BadRequestException, host: ArgumentsHost): Observable<unknown> {
    const { offset } = host.switchToRpc().getContext<KafkaContext>().getMessage();
    const { message } = exception.getResponse() as { message: string[] };
    return this.kafka.emit(`${ORDERS_TOPIC}.rejected`, { offset, problems: message });
  }
}
