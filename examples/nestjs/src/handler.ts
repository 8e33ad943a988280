// The same providers under `keylane run`, with one application context in each thread.
import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { defineHandler } from 'keylane';
import { StockModule, StockService, type Order } from './stock.module.js';

export default defineHandler({
  async setup() {
    const app = await NestFactory.createApplicationContext(StockModule, { abortOnError: false });
    return { app, stock: app.get(StockService) };
  },
  handle: (record, { state }) => state.stock.reserve(record.json<Order>()),
  teardown: ({ state }) => state.app.close(),
});
