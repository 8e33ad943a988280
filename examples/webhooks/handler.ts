import { defineHandler, defineRoutes } from 'keylane';
import { deliver } from './deliver.js';

const prefix = process.env.TOPIC_PREFIX ?? '';

const mail = defineHandler({
  setup: () => new URL(process.env.MAILER_URL || 'http://localhost:8025/send'),
  async handle(record, { state: url, signal }) {
    const response = await fetch(url, { method: 'POST', body: record.text(), signal });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`the mailer answered ${response.status}`);
  },
});

export default defineRoutes([
  {
    name: 'webhooks',
    topics: `${prefix}webhooks`,
    handler: deliver,
    ordering: 'header:tenant',
    keyRateLimit: '20/s',
    handlerTimeout: '10s',
    retryBackoffMax: '5m',
    // A RetryLaterError uses no attempt, so only time ends those retries.
    giveUpAfter: process.env.WEBHOOK_GIVE_UP_AFTER || '24h',
    deadLetterTopic: `${prefix}webhooks.dead`,
    // Each tenant has its own endpoint, so some that are down say nothing of the others.
    outageDetection: false,
  },
  {
    name: 'emails',
    topics: `${prefix}emails`,
    handler: mail,
    ordering: 'none',
    concurrency: 4,
    maxAttempts: 3,
    deadLetterTopic: `${prefix}emails.dead`,
  },
]);
