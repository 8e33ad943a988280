import 'reflect-metadata';
import { Logger, Module, ValidationPipe } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { HealthController } from './health.controller.js';
import { connectKafka, KafkaModule } from './kafka.js';
import { OrdersController } from './orders.controller.js';
import { HOST, PORT } from './settings.js';
import { StockModule } from './stock.module.js';

@Module({ imports: [KafkaModule, StockModule], controllers: [HealthController, OrdersController] })
class AppModule {}

async function bootstrap(): Promise<void> {
  const app = await NestFactory.create(AppModule);
  app.useGlobalPipes(new ValidationPipe({ transform: true }));
  app.enableShutdownHooks();
  connectKafka(app);
  await app.startAllMicroservices();
  await app.listen(PORT, HOST);
  Logger.log(`Listening at ${await app.getUrl()}`);
}

void bootstrap();
