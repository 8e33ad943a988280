import { Injectable, Logger, type CallHandler, type ExecutionContext, type NestInterceptor } from '@nestjs/common';
import type { KafkaContext } from '@nestjs/microservices';
import { tap, type Observable } from 'rxjs';

@Injectable()
export class TimingInterceptor implements NestInterceptor {
  private readonly logger = new Logger(TimingInterceptor.name);

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const kafka = context.switchToRpc().getContext<KafkaContext>();
    const place = `${kafka.getTopic()}:${kafka.getPartition()}:${kafka.getMessage().offset}`;
    const start = Date.now();
    return next.handle().pipe(tap(() => this.logger.log(`Handled ${place} in ${Date.now() - start} ms`)));
  }
}
