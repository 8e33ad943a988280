// The example's kafka.ts, for Nest's own transport.
import type { INestApplication } from '@nestjs/common';
import { ClientsModule, Transport } from '@nestjs/microservices';
import { HealthController } from './health.controller.js';
import { KAFKA_BOOTSTRAP_SERVERS, KAFKA_GROUP_ID } from './settings.js';

const client = { brokers: [KAFKA_BOOTSTRAP_SERVERS], connectionTimeout: 10_000 };

export const KafkaModule = ClientsModule.register([
  { name: 'KAFKA', transport: Transport.KAFKA, options: { client, producerOnlyMode: true } },
]);

export function connectKafka(app: INestApplication): void {
  const consumer = { groupId: KAFKA_GROUP_ID.replace(/-server$/, ''), maxWaitTimeInMs: 100 };
  const options = { client, consumer, subscribe: { fromBeginning: true } };
  const microservice = app.connectMicroservice({ transport: Transport.KAFKA, options }, { inheritAppConfig: true });
  microservice.status.subscribe((status) => (app.get(HealthController).isReady = () => status === 'connected'));
}
