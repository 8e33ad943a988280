import { PermanentError, RetryLaterError } from '../handler/errors.js';
import { Cache, putLast } from './cache.js';
import type { Choice } from './choice.js';
import type { Settings } from './options.js';
import { contextOf, request, type Posted, type Reference, type Registered } from './request.js';
import type { Schema } from './schema.js';
import { Throttle } from './throttle.js';

const CACHED_REFERENCES = 1000;
const MOST_REFERENCES = 1000;
/** How long a new schema may take to reach the registry's nodes. */
const GRACE_MS = 30_000;
const REMEMBERED_UNKNOWN_IDS = 10_000;
const REMEMBERED_SUBJECTS = 5000;

type Ask = (path: string, posted?: Posted) => Promise<Registered | undefined>;

/** A schema to encode with. */
export interface Chosen {
  id: number;
  /** Zero if the registry did not say. */
  version: number;
  schema: Schema;
  transforms: boolean;
}

/** Fetches a schema with all that it refers to. */
export class Registry {
  readonly #settings: Settings;
  readonly #throttle: Throttle;
  readonly #references = new Cache<string, Registered>(CACHED_REFERENCES);
  readonly #unknownSinceMs = new Map<string, number>();
  /** By subject. */
  readonly #lastFound = new Map<string, { path: string; text: string }>();
  /** The endpoint that had the last schema, so that a dead one costs its timeout once. */
  #preferred = 0;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.#throttle = new Throttle(settings.timeoutMs);
  }

  async schema(id: number | string, subject: string): Promise<Schema> {
    const key = `${id} ${subject}`;
    const root = await this.#throttle.run(async () => {
      const registered = await this.#find(id, subject);
      if (!registered) throw this.#unknown(id, key);
      return registered;
    });
    this.#unknownSinceMs.delete(key);
    return this.#withReferences(root, id, subject);
  }

  /** What is missing here is no fault of a record, so it never becomes a PermanentError. */
  async choose(choice: Choice): Promise<Chosen> {
    const { subject } = choice;
    const { root, ...chosen } = await this.#throttle.run(async () => {
      const entry = choice.by === 'id' ? undefined : await this.#entry(choice);
      const id = choice.by === 'id' ? choice.id : entry?.id;
      if (id === undefined) throw new RetryLaterError(`the schema registry gave no id for ${subject}: check the url`);
      // By its id, as readers get it: not every registry says a version's type and references.
      const root = choice.by === 'schema' ? entry : await this.#find(id, subject);
      if (!root) throw new RetryLaterError(`the schema registry has no schema ${id}: check the id and the url`);
      return { id, version: entry?.version ?? 0, root, transforms: root.transforms || entry?.transforms === true };
    });
    return { ...chosen, schema: await this.#withReferences(root, chosen.id, subject) };
  }

  async #entry(choice: Exclude<Choice, { by: 'id' }>): Promise<Registered> {
    const { subject } = choice;
    const path = `/subjects/${encodeURIComponent(subject)}`;
    if (choice.by === 'version') {
      const entry = await this.#lookUp((ask) => ask(`${path}/versions/${choice.version}`));
      if (entry) return entry;
      const what = choice.version === 'latest' ? 'schema' : `version ${choice.version}`;
      throw new RetryLaterError(
        `the schema registry has no ${what} under ${subject}: register it, or check the subject`,
      );
    }
    const { text, type, references, register } = choice;
    // Old registries know only Avro, and refuse the other fields.
    const posted = { schema: text, ...(type !== 'AVRO' && { schemaType: type }), ...(references[0] && { references }) };
    const entry = await this.#lookUp(
      // Looked up first, since that works where the subject is read-only.
      async (ask) => (await ask(path, posted)) ?? (register ? ask(`${path}/versions`, posted) : undefined),
    );
    if (entry) return entry;
    const remedy = register ? 'check that its references exist' : 'register it, or pass register: true';
    throw new RetryLaterError(`the schema registry does not have the given schema under ${subject}: ${remedy}`);
  }

  #withReferences(root: Registered, id: number | string, subject: string): Promise<Schema> {
    const seen = new Map<string, Schema>();
    const link = async (
      { type, text, references, context }: Registered,
      place: string,
      around = '',
    ): Promise<Schema> => {
      const schema: Schema = { type, text, references: [] };
      // Noted before its references are followed, which ends a circle.
      seen.set(place, schema);
      if (seen.size > MOST_REFERENCES + 1)
        throw new RetryLaterError(`schema ${id} has over ${MOST_REFERENCES} references`);
      for (const { name, subject, version } of references) {
        // A reference is in the context of the schema that has it, unless it names another.
        const reference = { name, version, subject: contextOf(subject) ? subject : (context ?? around) + subject };
        const next = pathOf(reference);
        const target =
          seen.get(next) ?? (await link(await this.#reference(reference), next, contextOf(reference.subject)));
        schema.references.push({ name, schema: target });
      }
      return schema;
    };
    return link(root, '', contextOf(subject));
  }

  async #find(id: number | string, subject: string): Promise<Registered | undefined> {
    const path = `/schemas/${typeof id === 'number' ? 'ids' : 'guids'}/${id}`;
    return this.#lookUp(async (ask) => {
      if (typeof id !== 'number' || !subject) return ask(path);
      const registered = await ask(`${path}?subject=${encodeURIComponent(subject)}`);
      if (registered) putLast(this.#lastFound, subject, { path, text: registered.text }, REMEMBERED_SUBJECTS);
      if (registered || contextOf(subject)) return registered;
      // Other naming strategies use other subjects. Confluent's registry then takes the id alone, but not all do.
      // That means the default context, so it must give what the subject gave before.
      const last = this.#lastFound.get(subject);
      return !last || (await ask(last.path))?.text === last.text ? ask(path) : undefined;
    });
  }

  #unknown(id: number | string, key: string): Error {
    const sinceMs = this.#unknownSinceMs.get(key) ?? performance.now();
    putLast(this.#unknownSinceMs, key, sinceMs, REMEMBERED_UNKNOWN_IDS);
    const what = `the schema registry has no schema ${id}`;
    return performance.now() - sinceMs < GRACE_MS
      ? new RetryLaterError(`${what}: it may be new, so it is asked for during ${GRACE_MS / 1000} s`)
      : new PermanentError(`${what}: check that the producer uses the same registry`);
  }

  async #reference(reference: Reference): Promise<Registered> {
    const path = pathOf(reference);
    const load = async (): Promise<Registered> => {
      const registered = await this.#lookUp((ask) => ask(path));
      if (registered) return registered;
      // The record is sound: the registry has lost something, or a migration has not brought it yet.
      throw new RetryLaterError(
        `the schema registry lacks version ${reference.version} of ${reference.subject}, which a schema refers to: restore it`,
      );
    };
    return this.#references.get(path, () => this.#throttle.run(load));
  }

  /** A node may lag, so a schema is missing only if every one says so, to all that `search` asks. */
  async #lookUp(search: (ask: Ask) => ReturnType<Ask>): ReturnType<Ask> {
    const { endpoints } = this.#settings;
    const first = this.#preferred;
    const failures = new Map<number, string>();
    const found = await search(async (path, posted) => {
      for (let tried = 0; tried < endpoints.length; tried++) {
        const at = (first + tried) % endpoints.length;
        if (failures.has(at)) continue;
        const registered = await request(endpoints[at], this.#settings, path, posted).catch(
          (error: Error) => void failures.set(at, error.message),
        );
        if (!registered) continue;
        this.#preferred = at;
        return registered;
      }
      return undefined;
    });
    if (found || failures.size === 0) return found;
    throw new RetryLaterError([...new Set(failures.values())].join('; '));
  }
}

/** Records outlive a soft delete of what their schema refers to. */
function pathOf({ subject, version }: Reference): string {
  return `/subjects/${encodeURIComponent(subject)}/versions/${version}?deleted=true`;
}
