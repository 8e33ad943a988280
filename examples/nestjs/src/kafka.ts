// The only file that knows which transport carries the events.
import type { INestApplication } from '@nestjs/common';
import { ClientsModule } from '@nestjs/microservices';
import { KeylaneClient, KeylaneServer } from 'keylane/nestjs';
import { HealthController } from './health.controller.js';
import { KAFKA_BOOTSTRAP_SERVERS, KAFKA_GROUP_ID, ORDERS_TOPIC } from './settings.js';

const kafka = { 'bootstrap.servers': KAFKA_BOOTSTRAP_SERVERS, 'group.id': KAFKA_GROUP_ID };

export const KafkaModule = ClientsModule.register([{ name: 'KAFKA', customClass: KeylaneClient, options: { kafka } }]);

export function connectKafka(app: INestApplication): void {
  const server = new KeylaneServer({ kafka, maxAttempts: 5, deadLetterTopic: `${ORDERS_TOPIC}.dead` });
  app.connectMicroservice({ strategy: server }, { inheritAppConfig: true });
  app.get(HealthController).isReady = () => server.health().ready;
}
