/** Keeps what one call puts in an AsyncLocalStorage from the next call, and from the service around it. */
import { AsyncResource } from 'node:async_hooks';

const TYPE = 'keylane';
/** Where a resource keeps the stores that it has inherited: up to Node 22, and from Node 24. */
const INHERITED = ['kResourceStore', 'context_frame'];

/** Jest's --detectOpenHandles reports any resource that lives on, unless it says that it holds nothing open. */
class Scope extends AsyncResource {
  hasRef(): boolean {
    return false;
  }
}

/** This module may be loaded in the middle of a request, and Node has no call that leaves every storage. */
function emptyScope(): AsyncResource {
  const scope = new Scope(TYPE);
  for (const key of Object.getOwnPropertySymbols(scope)) {
    if (INHERITED.includes(key.description ?? '')) Reflect.deleteProperty(scope, key);
  }
  return scope;
}

/**
 * From Node 24 a scope is the same each time that it is entered, so one does for all calls. Before that, a store is
 * written on the scope itself. A scope for each call costs several times as much, so that begins at the first write.
 */
let shared: AsyncResource | undefined = emptyScope();
const watcher = new Proxy(Scope.prototype, {
  set(...write) {
    shared = undefined;
    return Reflect.set(...write);
  },
});
// The link in between holds the method, whose look-up would be slow through a proxy.
const { runInAsyncScope } = Object.getOwnPropertyDescriptors(AsyncResource.prototype);
Object.setPrototypeOf(shared, Object.create(watcher, { runInAsyncScope }) as object);

const parent = emptyScope();
const newScope = (): AsyncResource => new AsyncResource(TYPE);

/** A scope in which every storage is empty. Enter it once, and at once. */
export function cleanScope(): AsyncResource {
  return shared ?? parent.runInAsyncScope(newScope);
}

/** Calls the user's code. A result that is lazy, as a query builder is, runs with the stores that the call has entered. */
export async function callClean<T>(call: () => T): Promise<Awaited<T>> {
  return await cleanScope().runInAsyncScope(() => Promise.resolve(call()));
}
