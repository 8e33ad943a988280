// Applications that must not start.
import { kafka, note } from './tools.js';
import { Controller, Inject, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ClientsModule, EventPattern, MessagePattern } from '@nestjs/microservices';
import { KeylaneClient, KeylaneServer } from 'keylane/nestjs';

function controller(decorator) {
  @Controller()
  class One {
    @decorator
    handle() {}
  }
  return One;
}

@Controller()
class Asker {
  constructor(@Inject('KAFKA') private readonly client) {}

  onModuleInit() {
    this.client.subscribeToResponseOf('sum');
  }
}

async function start(name, controllers, options = {}) {
  const imports = [ClientsModule.register([{ name: 'KAFKA', customClass: KeylaneClient, options: { kafka } }])];
  @Module({ imports, controllers })
  class App {}
  try {
    const strategy = new KeylaneServer({ kafka, ...options });
    await (await NestFactory.createMicroservice(App, { strategy, logger: false })).listen();
  } catch ({ message }) {
    note(name, { message });
  }
}

async function main() {
  const events = controller(EventPattern('orders'));
  await start('reply', [events, controller(MessagePattern('orders'))]);
  await start('request', [events, Asker]);
  await start('none', []);
  await start('object', [controller(EventPattern({ cmd: 'sum' }))]);
  await start('list', [controller(EventPattern('a,b'))]);
  await start('flag', [controller(EventPattern(/orders/i))]);
  await start('nests', [events], { consumer: { groupId: 'stock' } });
  await start('unit', [events], { drainTimeout: 30 });
}
void main();
