/** How long a failed load is given in place of another try. Short, because an unknown id may be registered next. */
const FAILURE_MS = 1000;

/** Keeps what was used last. Callers that want one key at the same time share one load. */
export class Cache<Key, Value> {
  readonly #size: number;
  /** From the least recently used. */
  readonly #values = new Map<Key, Value>();
  readonly #loading = new Map<Key, Promise<Value>>();
  /** Apart from the values, so that junk keys cannot push those out. */
  readonly #failures = new Map<Key, { error: unknown; untilMs: number }>();

  constructor(size: number) {
    this.#size = size;
  }

  get(key: Key, load: () => Promise<Value>): Value | Promise<Value> {
    const value = this.#values.get(key);
    if (value !== undefined) {
      putLast(this.#values, key, value, this.#size);
      return value;
    }
    const failure = this.#failures.get(key);
    if (failure && performance.now() < failure.untilMs) throw failure.error;
    let loading = this.#loading.get(key);
    if (!loading) {
      loading = this.#load(key, load).finally(() => this.#loading.delete(key));
      this.#loading.set(key, loading);
    }
    return loading;
  }

  async #load(key: Key, load: () => Promise<Value>): Promise<Value> {
    try {
      const value = await load();
      this.#failures.delete(key);
      putLast(this.#values, key, value, this.#size);
      return value;
    } catch (error) {
      putLast(this.#failures, key, { error, untilMs: performance.now() + FAILURE_MS }, this.#size);
      throw error;
    }
  }
}

/** Drops the first entry of a map that grows past `size`. */
export function putLast<Key, Entry>(map: Map<Key, Entry>, key: Key, entry: Entry, size: number): void {
  map.delete(key);
  map.set(key, entry);
  if (map.size > size) map.delete(map.keys().next().value as Key);
}
