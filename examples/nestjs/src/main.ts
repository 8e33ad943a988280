import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { OrdersConsumer } from './orders.consumer.js';
import { StockModule } from './stock.module.js';

@Module({ imports: [StockModule], providers: [OrdersConsumer] })
class AppModule {}

const app = await NestFactory.createApplicationContext(AppModule);
app.enableShutdownHooks();
