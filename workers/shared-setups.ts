import type { HookContext, Hooks } from '../src/handler/types.js';
import { callClean } from '../src/protocol/clean-context.js';

export type Lifecycle = Pick<Hooks<unknown>, 'setup' | 'teardown'>;

interface Shared {
  state: Promise<unknown>;
  users: number;
  /** From the last user that has left. */
  context?: HookContext<unknown>;
}

/**
 * On the caller's thread, a consumer and its replays have the same handler objects. A replay's own `teardown` would end
 * what the consumer still uses, so the first to come runs `setup` and the last to go runs `teardown`.
 */
export class SharedSetups {
  readonly #shared = new Map<Lifecycle, Shared>();
  #holds = 0;

  /** What to call in place of the handler's own two. */
  readonly lifecycleOf = (handler: Lifecycle): Lifecycle => ({
    setup: async (context) => {
      const shared = this.#shared.get(handler) ?? { state: (async () => await handler.setup?.(context))(), users: 0 };
      this.#shared.set(handler, shared);
      shared.users++;
      try {
        return await shared.state;
      } catch (error) {
        if (this.#shared.get(handler) === shared) this.#shared.delete(handler);
        throw error;
      }
    },
    teardown: async (context) => {
      const shared = this.#shared.get(handler);
      if (!shared) return;
      shared.users--;
      shared.context = context;
      await this.#tearDownIfUnused(handler, shared);
    },
  });

  /** Nothing is torn down between the members of one replay. `failed` hears of a `teardown` that throws afterwards. */
  async holding<T>(work: () => Promise<T>, failed: (error: unknown) => void): Promise<T> {
    this.#holds++;
    try {
      return await work();
    } finally {
      this.#holds--;
      await Promise.all([...this.#shared].map((each) => this.#tearDownIfUnused(...each).catch(failed)));
    }
  }

  async #tearDownIfUnused(handler: Lifecycle, { users, context }: Shared): Promise<void> {
    if (users > 0 || this.#holds > 0 || !context) return;
    this.#shared.delete(handler);
    await callClean(() => handler.teardown?.(context));
  }
}
