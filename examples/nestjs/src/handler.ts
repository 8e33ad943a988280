// The same providers under `keylane run`, with one application context in each thread.
import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { validateSync } from 'class-validator';
import { defineHandler, PermanentError } from 'keylane';
import { Order, StockModule, StockService } from './stock.module.js';

export default defineHandler({
  async setup() {
    const app = await NestFactory.createApplicationContext(StockModule, { abortOnError: false });
    return { app, stock: app.get(StockService) };
  },
  handle(record, { state }) {
    const order = Object.assign(new Order(), record.json());
    if (validateSync(order).length > 0) throw new PermanentError('the order is not valid');
    return state.stock.reserve(order);
  },
  teardown: ({ state }) => state.app.close(),
});
