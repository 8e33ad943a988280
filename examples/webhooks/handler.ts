import { defineHandler, defineLimit, defineRoutes } from 'keylane';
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

// The mailer allows this much in all, however many workers and routes call it.
const mailer = defineLimit('100/s');
const mailing = {
  handler: mail,
  rateLimit: mailer,
  ordering: 'none',
  concurrency: 4,
  maxAttempts: 3,
  deadLetterTopic: `${prefix}emails.dead`,
} as const;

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
  { name: 'emails', topics: `${prefix}emails`, ...mailing },
  // Other services' events are in this topic too.
  { name: 'alerts', topics: `${prefix}accounts`, filter: { type: ['login.suspicious'] }, priority: 1, ...mailing },
  { name: 'reminders', topics: `${prefix}reminders`, delay: process.env.REMIND_AFTER || '30s', ...mailing },
]);
