export type { Header } from '../protocol/headers.js';
export type { TopicPartition } from '../protocol/messages.js';
export { PermanentError, RetryLaterError } from './errors.js';
export { defineLimit, defineRoutes, type Limit, type Route } from './routes.js';
export { defineHandler } from './types.js';
export type {
  AuthToken,
  BatchContext,
  BatchFunction,
  BatchHandler,
  Context,
  Handler,
  HandlerFunction,
  HookContext,
  KafkaRecord,
  ProducedRecord,
  SetupContext,
} from './types.js';
