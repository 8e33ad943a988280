/** What an exception in a controller means for its record. */
import {
  BadRequestException,
  ForbiddenException,
  UnauthorizedException,
  UnprocessableEntityException,
} from '@nestjs/common';
import { KafkaRetriableException, RpcException } from '@nestjs/microservices';
import { isObservable, lastValueFrom } from 'rxjs';
import { PermanentError, RetryLaterError } from '../handler/errors.js';
import { ProduceError } from '../producer/index.js';
import { isError, wordsIn } from '../protocol/thrown.js';

/** What pipes and guards throw. The same record would be refused again. */
const REFUSALS = [BadRequestException, UnprocessableEntityException, UnauthorizedException, ForbiddenException];
/** All that Nest says of a guard that returns false. */
const GUARD_REFUSED = 'Forbidden resource';

/** Waits for a handler's or a filter's result: a value, a promise, an Observable, or a promise of one. */
export async function finished(result: unknown): Promise<void> {
  const value = await result;
  if (isObservable(value)) await lastValueFrom(value, { defaultValue: undefined });
}

/** Runs the filters, and rejects with what the record has failed with. A filter can end any error but Keylane's own. */
export async function throughFilters(exception: unknown, runFilters: () => unknown): Promise<void> {
  const thrown = unwrapped(exception);
  try {
    await finished(runFilters());
  } catch (answer) {
    // A filter may decide, or fail to emit. Any other answer was written for a caller, and says less than the exception.
    const own = unwrapped(answer);
    throw classified(isKeylanes(own) || own instanceof ProduceError ? own : thrown);
  }
  if (isKeylanes(thrown)) throw thrown;
}

/** Of several handlers' failures, the one that gives the record the most chances, since each handler must get its own. */
export function mostPatient(failures: readonly unknown[]): unknown {
  const retried = failures.filter((failure) => !(failure instanceof PermanentError));
  return retried.find((failure) => failure instanceof RetryLaterError) ?? (retried.length > 0 ? retried : failures)[0];
}

function isKeylanes(error: unknown): error is Error {
  return error instanceof PermanentError || error instanceof RetryLaterError;
}

function unwrapped(error: unknown): unknown {
  const inner = error instanceof RpcException && error.getError();
  return isKeylanes(inner) || (isError(inner) && !(error instanceof KafkaRetriableException)) ? inner : error;
}

function classified(cause: unknown): unknown {
  if (cause instanceof RpcException && cause.getError() === GUARD_REFUSED)
    return new PermanentError('a guard has refused the record', { cause });
  for (const type of REFUSALS) {
    if (cause instanceof type)
      return new PermanentError(`${cause.name}: ${wordsIn(cause.getResponse()) || cause.message}`, { cause });
  }
  const passes = cause instanceof KafkaRetriableException || (cause instanceof ProduceError && cause.retriable);
  return passes ? new RetryLaterError(cause.message, { cause }) : cause;
}
