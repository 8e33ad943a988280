import type { PoolClient } from 'pg';
import { BatchFailures } from '../handler/batch-failures.js';
import { CLAIMS_MARK, DUPLICATE_MARK, LANE_MARK, PLACE_MARK, type Marked } from '../handler/marks.js';
import type { BatchContext, KafkaRecord } from '../handler/types.js';
import { claimBatch, type RecordClaim } from './batch-claim.js';
import type { Scope } from './claims.js';
import { refuseKeepLast, runEffect, type Claimed } from './effect.js';
import { scopeOf } from './identity.js';
import { noteWrapper, openLedger, refuseSecondWrapper, type Ledger } from './ledger.js';
import { check, type IdempotentOptions } from './options.js';

export interface BatchTransactionContext<State = undefined> extends BatchContext<State> {
  /** In the transaction that holds the records' claims. Do not commit, roll back or release it. */
  readonly db: PoolClient;
  /** Part of the transaction: the event is sent after COMMIT, or never. Resolves once its topic and size are checked. */
  readonly produce: BatchContext['produce'];
}

type Effect<State> = (records: KafkaRecord[], context: BatchTransactionContext<State>) => unknown;
interface Lanes {
  [LANE_MARK]: (record: KafkaRecord) => unknown;
  [PLACE_MARK]: (record: KafkaRecord) => number;
}
type Errors = Map<KafkaRecord, unknown>;

/**
 * Wraps a batch handler, so that its writes through `db` happen once for each id. It gets only the records that were
 * not claimed before. After a `fail` it is rolled back, and called again without that record and the rest of its lane.
 */
export function idempotentBatch<State = undefined>(
  options: IdempotentOptions,
  handleBatch: (records: KafkaRecord[], context: BatchTransactionContext<State>) => unknown,
): (records: KafkaRecord[], context: BatchContext<State>) => Promise<void> {
  check('idempotentBatch', options, handleBatch);
  const ledger = openLedger(options);

  const wrapped = async (records: KafkaRecord[], context: BatchContext<State>): Promise<void> => {
    const lanes = lanesOf(records, context);
    refuseKeepLast('idempotentBatch', context);
    for (const record of records) refuseSecondWrapper(ledger, record);
    const errors: Errors = new Map();
    const all = claimsOf(ledger, records, context, errors);
    let batch: RecordClaim[];
    let claimed: Claimed<RecordClaim> | undefined;
    // A call that is not kept has failed a record, so each turn has fewer.
    do {
      batch = aheadOfFailures(all, errors, lanes);
      claimed = await claimBatch(ledger, batch, context);
    } while (claimed && !(await apply(ledger, claimed, context, handleBatch, errors)));

    const made = new Set(claimed?.made);
    for (const claim of batch) if (!made.has(claim)) (claim.record as Marked)[DUPLICATE_MARK] = true;
    for (const { record } of batch) noteWrapper(ledger, record);
    for (const [record, error] of errors) context.fail(record, error);
    for (const [scope, record] of new Map(claimed?.made.map(({ scope, record }) => [scope, record]))) {
      ledger.pruner.claimed(scope, record, context);
    }
  };
  return Object.assign(wrapped, { [CLAIMS_MARK]: true });
}

function lanesOf(records: unknown, context: object): Lanes {
  if (!Array.isArray(records)) {
    throw new TypeError(
      'idempotentBatch() was given one record: export it as handleBatch, and test it with runBatch()',
    );
  }
  if (LANE_MARK in context && PLACE_MARK in context) return context as Lanes;
  throw new TypeError("idempotentBatch() needs the batch's context itself, not a copy. In a test, use runBatch()");
}

/** A record whose id cannot be had gets an error in place of a claim. */
function claimsOf(
  { retention, idOf }: Ledger,
  records: readonly KafkaRecord[],
  context: BatchContext<unknown>,
  errors: Errors,
): RecordClaim[] {
  const scopes: Scope[] = [];
  const claims: RecordClaim[] = [];
  for (const record of records) {
    const own = scopeOf('idempotentBatch', record);
    let scope = scopes.find(({ group, topic }) => topic === own.topic && group === own.group);
    if (!scope) scopes.push((scope = own));
    retention.check(record, context);
    try {
      claims.push({ record, scope, id: idOf(record), aheadMs: retention.aheadMs(record) });
    } catch (error) {
      errors.set(record, error);
    }
  }
  return claims;
}

/** Leaves out each failed record, and the later ones of its lane. */
function aheadOfFailures(claims: RecordClaim[], errors: Errors, lanes: Lanes): RecordClaim[] {
  if (errors.size === 0) return claims;
  // A caller may have sorted the batch, and in a replay offsets do not rise. So the runtime says what comes later.
  const { [LANE_MARK]: laneOf, [PLACE_MARK]: placeOf } = lanes;
  const stops = new Map<unknown, number>();
  for (const record of errors.keys()) {
    const lane = laneOf(record);
    stops.set(lane, Math.min(placeOf(record), stops.get(lane) ?? Infinity));
  }
  return claims.filter(({ record }) => placeOf(record) < (stops.get(laneOf(record)) ?? Infinity));
}

/** Calls the handler and commits. False when it failed records: those are added to `errors`, and nothing is kept. */
async function apply<State>(
  { outbox }: Ledger,
  claimed: Claimed<RecordClaim>,
  context: BatchContext<State>,
  handleBatch: Effect<State>,
  errors: Errors,
): Promise<boolean> {
  const records = claimed.made.map(({ record }) => record);
  const failures = new BatchFailures(records);
  let decided = false;
  const fail = (record: KafkaRecord, error: unknown): void => {
    if (!decided) failures.add(record, error);
    else context.log.error('fail() was called after its batch had ended, and had no effect: await what calls it');
  };
  await runEffect(
    outbox,
    claimed,
    context,
    (inTransaction) => handleBatch([...records], Object.assign(inTransaction, { fail })),
    () => {
      decided = true;
      return failures.errors.size === 0;
    },
  );
  for (const [place, error] of failures.errors) errors.set(records[place], error);
  return failures.errors.size === 0;
}
