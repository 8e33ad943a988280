import { closest } from 'fastest-levenshtein';
import type { RouteDescription } from '../protocol/messages.js';
import type { Findings } from './environment.js';
import { VARIABLES, type Variables } from './schema.js';
import type { Settings } from './settings.js';
import { nameOrPattern, topics as topicList, type Value } from './values.js';

/** Each option of a route is a variable, which is its default. */
const OPTIONS = {
  ordering: 'KEYLANE_ORDERING',
  concurrency: 'KEYLANE_CONCURRENCY',
  handlerTimeout: 'KEYLANE_HANDLER_TIMEOUT',
  retryBackoff: 'KEYLANE_RETRY_BACKOFF',
  retryBackoffMax: 'KEYLANE_RETRY_BACKOFF_MAX',
  maxAttempts: 'KEYLANE_MAX_ATTEMPTS',
  giveUpAfter: 'KEYLANE_GIVE_UP_AFTER',
  deadLetterTopic: 'KEYLANE_DEAD_LETTER_TOPIC',
  outageDetection: 'KEYLANE_OUTAGE_DETECTION',
  rateLimit: 'KEYLANE_RATE_LIMIT',
  keyRateLimit: 'KEYLANE_KEY_RATE_LIMIT',
  batchRecords: 'KEYLANE_BATCH_RECORDS',
  batchBytes: 'KEYLANE_BATCH_BYTES',
  batchWait: 'KEYLANE_BATCH_WAIT',
  batchConcurrency: 'KEYLANE_BATCH_CONCURRENCY',
  batchKeep: 'KEYLANE_BATCH_KEEP',
} as const;

export type OptionName = keyof typeof OPTIONS;
export type Options = { [Name in OptionName]: Variables[(typeof OPTIONS)[Name]] };

const OPTION_NAMES = Object.keys(OPTIONS) as OptionName[];
const KNOWN = ['topics', 'handler', 'name', ...OPTION_NAMES];
/** These can be absent, so `null` takes back what a variable gives. */
const OPTIONAL: readonly string[] = ['deadLetterTopic', 'giveUpAfter', 'rateLimit', 'keyRateLimit'];
const LONGEST_NAME = 100;

/** One route as its author wrote it, over the variables. A module with one handler has one, made of variables alone. */
export class RouteOptions {
  readonly name: string;
  /** Names, and patterns that start with ^. */
  readonly topics: readonly string[];
  readonly batches: boolean;
  readonly claims: boolean;
  readonly values: Options;

  readonly #settings: Settings;
  readonly #findings: Findings;
  /** Undefined for the one handler. */
  readonly #own: Record<string, string> | undefined;
  readonly #unset: readonly string[];
  readonly #label: string;

  constructor(
    { topics, options, unreadable = {}, batches, claims = false }: RouteDescription,
    index: number,
    settings: Settings,
    findings: Findings,
  ) {
    this.#settings = settings;
    this.#findings = findings;
    this.#own = options;
    this.#unset = OPTIONAL.filter((option) => unreadable[option] === 'null');
    this.batches = batches;
    this.claims = claims;
    const name = options?.name?.trim() || (topics ?? []).join(',').slice(0, LONGEST_NAME);
    this.name = options ? name : 'default';
    this.#label = `Route ${index + 1}${name && ` (${name})`}: `;
    for (const option of Object.keys({ ...options, ...unreadable })) {
      if (!KNOWN.includes(option)) this.refuse(`${option} is not an option: did you mean ${closest(option, KNOWN)}?`);
      else if (option in unreadable && !this.#unset.includes(option))
        this.refuse(`${option} cannot be ${unreadable[option]}: write text or a number`);
    }
    if (name.length > LONGEST_NAME) this.refuse(`name is too long: the most is ${LONGEST_NAME} characters`);
    this.topics = options ? this.#readTopics(topics ?? []) : (settings.variables.KEYLANE_TOPICS ?? []);
    this.values = Object.fromEntries(OPTION_NAMES.map((option) => [option, this.#read(option)])) as Options;
  }

  /** The route itself gives it. */
  isOwn(option: OptionName): boolean {
    return this.#own?.[option] !== undefined;
  }

  isSet(option: OptionName): boolean {
    return this.isOwn(option) || (this.#settings.typed.has(OPTIONS[option]) && !this.#unset.includes(option));
  }

  /** As the user wrote it, or would. */
  spell(option: OptionName): string {
    if (this.isOwn(option)) return `${option}=${this.#own?.[option]}`;
    const typed = this.#settings.typed.get(OPTIONS[option]);
    if (this.isSet(option)) return `${OPTIONS[option]}=${typed}`;
    return this.#own ? option : OPTIONS[option];
  }

  refuse(complaint: string): void {
    this.#findings.problems.push(this.#own ? this.#label + complaint : complaint);
  }

  warn(remark: string): void {
    this.#findings.warnings.push(this.#own ? this.#label + remark : remark);
  }

  /** One that is wrong is reported, and takes its default so that the other checks can go on. */
  #read(option: OptionName): unknown {
    if (this.#unset.includes(option)) return undefined;
    const text = this.#own?.[option];
    const value: Value<unknown> = VARIABLES[OPTIONS[option]].value;
    const result = text === undefined ? undefined : value.safeParse(text.trim());
    if (result?.error) this.refuse(`${this.spell(option)} ${result.error.issues[0].message}`);
    return result?.data ?? this.#settings.variables[OPTIONS[option]];
  }

  /** An entry may be a list itself, as when it comes from a variable. */
  #readTopics(entries: readonly string[]): string[] {
    if (entries.length === 0) this.refuse("topics must name a topic or a pattern, such as ['orders']");
    return entries.flatMap((entry) => {
      const one = nameOrPattern(entry.trim());
      if (!(one instanceof Error) && !/[,;]/.test(entry)) return one;
      const { data = [], error } = topicList.safeParse(entry);
      if (error) this.refuse(`topics ${error.issues[0].message}`);
      return data;
    });
  }
}
