import { PermanentError, RetryLaterError } from '../handler/errors.js';
import { Cache } from './cache.js';
import type { Settings } from './options.js';
import { request, type Reference, type Registered } from './request.js';
import type { Schema } from './schema.js';
import { Throttle } from './throttle.js';

const SUBJECT_NOT_FOUND = 40401;
const VERSION_NOT_FOUND = 40402;
const SCHEMA_NOT_FOUND = 40403;
const CACHED_REFERENCES = 1000;
const MOST_REFERENCES = 1000;

/** Fetches a schema with all that it refers to. */
export class Registry {
  readonly #settings: Settings;
  readonly #throttle: Throttle;
  readonly #references = new Cache<string, Registered>(CACHED_REFERENCES);
  /** The endpoint that answered last, so that a dead one costs its timeout once. */
  #preferred = 0;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#throttle = new Throttle(settings.timeoutMs);
  }

  async schema(id: number | string): Promise<Schema> {
    const path = `/schemas/${typeof id === 'number' ? 'ids' : 'guids'}/${id}`;
    const missing = (): Error =>
      new PermanentError(`the schema registry has no schema ${id}: check that the producer uses the same registry`);
    return this.#link(id, await this.#get(path, [SCHEMA_NOT_FOUND], missing), new Map());
  }

  async #link(
    id: number | string,
    { type, text, references }: Registered,
    seen: Map<string, Schema>,
    path = '',
  ): Promise<Schema> {
    const schema: Schema = { type, text, references: [] };
    // Noted before its references are followed, which ends a circle.
    seen.set(path, schema);
    if (seen.size > MOST_REFERENCES + 1)
      throw new PermanentError(`schema ${id} has over ${MOST_REFERENCES} references`);
    for (const reference of references) {
      const next = pathOf(reference);
      const target = seen.get(next) ?? (await this.#link(id, await this.#reference(reference), seen, next));
      schema.references.push({ name: reference.name, schema: target });
    }
    return schema;
  }

  async #reference(reference: Reference): Promise<Registered> {
    const path = pathOf(reference);
    // The record is sound: the registry has lost something, or a migration has not brought it yet.
    const missing = (): Error =>
      new RetryLaterError(
        `the schema registry lacks version ${reference.version} of ${reference.subject}, which a schema refers to: restore it`,
      );
    return this.#references.get(path, () => this.#get(path, [SUBJECT_NOT_FOUND, VERSION_NOT_FOUND], missing));
  }

  #get(path: string, missingCodes: number[], missing: () => Error): Promise<Registered> {
    return this.#throttle.run(async () => {
      const registered = await this.#askInTurn(path, missingCodes);
      if (!registered) throw missing();
      return registered;
    });
  }

  async #askInTurn(path: string, missingCodes: number[]): Promise<Registered | undefined> {
    const { endpoints } = this.#settings;
    const first = this.#preferred;
    const failures = new Set<string>();
    for (let tried = 0; tried < endpoints.length; tried++) {
      const at = (first + tried) % endpoints.length;
      try {
        const registered = await request(endpoints[at], this.#settings, path, missingCodes);
        this.#preferred = at;
        return registered;
      } catch (error) {
        failures.add((error as Error).message);
      }
    }
    throw new RetryLaterError([...failures].join('; '));
  }
}

/** Records outlive a soft delete of what their schema refers to. */
function pathOf({ subject, version }: Reference): string {
  return `/subjects/${encodeURIComponent(subject)}/versions/${version}?deleted=true`;
}
