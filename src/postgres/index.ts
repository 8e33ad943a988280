export { claimsTableSql } from './claims.js';
export type { TransactionContext } from './effect.js';
export { forgetClaims, type ForgetOptions, type Forgotten } from './forget.js';
export { idempotentBatch, type BatchTransactionContext } from './idempotent-batch.js';
export { idempotent } from './idempotent.js';
export type { IdempotentOptions } from './options.js';
export { outboxTableSql } from './outbox-table.js';
