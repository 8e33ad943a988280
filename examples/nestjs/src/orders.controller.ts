import { Body, Controller, HttpCode, Inject, Post, UseFilters, UseInterceptors } from '@nestjs/common';
import { ClientProxy, EventPattern, Payload } from '@nestjs/microservices';
import { lastValueFrom } from 'rxjs';
import { RejectFilter } from './reject.filter.js';
import { ORDERS_TOPIC } from './settings.js';
import { Order, StockService } from './stock.module.js';
import { TimingInterceptor } from './timing.interceptor.js';

@Controller('orders')
export class OrdersController {
  constructor(
    private readonly stock: StockService,
    @Inject('KAFKA') private readonly kafka: ClientProxy,
  ) {}

  @Post()
  @HttpCode(202)
  async place(@Body() order: Order): Promise<void> {
    await lastValueFrom(this.kafka.emit(ORDERS_TOPIC, { key: order.product, value: order }));
  }

  @EventPattern<string>(ORDERS_TOPIC)
  @UseInterceptors(TimingInterceptor)
  @UseFilters(RejectFilter)
  reserve(@Payload() order: Order): Promise<void> {
    return this.stock.reserve(order);
  }
}
