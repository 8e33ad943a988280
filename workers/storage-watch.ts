import { AsyncLocalStorage } from 'node:async_hooks';

/** Until a store has been entered there is none to keep from a call, and a scope would add 5% to an empty handler. */
export const storages = { mayBeInUse: true };

/** Only for a thread of Keylane's own, before the user's modules load. Node's methods are put back at their first use. */
export function watchStorages(): void {
  const { prototype } = AsyncLocalStorage;
  storages.mayBeInUse = false;
  for (const name of ['enterWith', 'run']) {
    const method = Reflect.get(prototype, name) as (...args: unknown[]) => unknown;
    Reflect.set(prototype, name, function watched(this: unknown, ...args: unknown[]): unknown {
      storages.mayBeInUse = true;
      if (Reflect.get(prototype, name) === watched) Reflect.set(prototype, name, method);
      return method.apply(this, args);
    });
  }
}
