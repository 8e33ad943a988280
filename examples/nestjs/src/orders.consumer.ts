import { Injectable, Logger, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { createConsumer, type Consumer } from 'keylane/consumer';
import { StockService, type Order } from './stock.module.js';

@Injectable()
export class OrdersConsumer implements OnApplicationBootstrap, OnModuleDestroy {
  private readonly consumer: Consumer;

  constructor(stock: StockService) {
    const logger = new Logger(OrdersConsumer.name);
    const to = (level: 'debug' | 'log' | 'warn' | 'error') => (fields: object, message: string) =>
      logger[level](`${message} ${JSON.stringify(fields)}`);
    const {
      KAFKA_BOOTSTRAP_SERVERS = 'localhost:9092',
      KAFKA_GROUP_ID = 'stock',
      ORDERS_TOPIC = 'orders',
    } = process.env;
    this.consumer = createConsumer({
      kafka: { 'bootstrap.servers': KAFKA_BOOTSTRAP_SERVERS, 'group.id': KAFKA_GROUP_ID },
      topics: [ORDERS_TOPIC],
      handler: (record) => stock.reserve(record.json<Order>()),
      maxAttempts: 5,
      deadLetterTopic: `${ORDERS_TOPIC}.dead`,
      logger: { debug: to('debug'), info: to('log'), warn: to('warn'), error: to('error') },
    });
  }

  async onApplicationBootstrap(): Promise<void> {
    await this.consumer.start();
    // A service whose consumer has failed for good should be restarted.
    this.consumer.closed.catch(() => process.kill(process.pid, 'SIGTERM'));
  }

  /** Nest calls this before any onApplicationShutdown, so the running records still have their pools. */
  async onModuleDestroy(): Promise<void> {
    await this.consumer.stop();
  }
}
