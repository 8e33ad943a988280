import { closest } from 'fastest-levenshtein';
import type { RouteDescription } from '../protocol/messages.js';
import type { Findings } from './findings.js';
import { SETTING_NAMES, SETTINGS, type RouteSettingName as OptionName, type Values } from './schema.js';
import type { Settings } from './settings.js';
import { nameOrPattern, topics as topicList, wholeNumber } from './values.js';

export type { OptionName };
export type Options = Pick<Values, OptionName>;

export const OPTION_NAMES = SETTING_NAMES.filter((name): name is OptionName => 'route' in SETTINGS[name]);
const KNOWN = ['topics', 'handler', 'name', 'priority', ...OPTION_NAMES];
const LONGEST_NAME = 100;
const HINTS: Partial<Record<string, string>> = {
  filter: "write it like { type: ['notify'] }",
  rateLimit: "write text such as '100/s', or give what defineLimit() returns",
  priority: 'write a whole number',
};

/** One route as its author wrote it, over the settings. A module with one handler has one, made of settings alone. */
export class RouteOptions {
  readonly name: string;
  /** Names, and patterns that start with ^. */
  readonly topics: readonly string[];
  readonly batches: boolean;
  readonly claims: boolean;
  readonly values: Options;
  readonly priority: number;
  readonly sharedLimit: number | undefined;

  readonly #settings: Settings;
  readonly #findings: Findings;
  /** Undefined for the one handler. */
  readonly #own: Record<string, string> | undefined;
  readonly #unset: readonly string[];
  readonly #label: string;

  constructor(
    { topics, options, unreadable = {}, batches, claims = false, sharedLimit }: RouteDescription,
    index: number,
    settings: Settings,
    findings: Findings,
  ) {
    this.#settings = settings;
    this.#findings = findings;
    this.#own = options;
    this.#unset = OPTION_NAMES.filter(
      (option) => SETTINGS[option].route === 'nullable' && unreadable[option] === 'null',
    );
    this.batches = batches;
    this.claims = claims;
    const name = options?.name?.trim() || (topics ?? []).join(',').slice(0, LONGEST_NAME);
    this.name = options ? name : 'default';
    this.#label = `Route ${index + 1}${name && ` (${name})`}: `;
    for (const option of Object.keys({ ...options, ...unreadable })) {
      if (!KNOWN.includes(option)) this.refuse(`${option} is not an option: did you mean ${closest(option, KNOWN)}?`);
      else if (option in unreadable && !this.#unset.includes(option))
        this.refuse(`${option} cannot be ${unreadable[option]}: ${HINTS[option] ?? 'write text or a number'}`);
    }
    if (name.length > LONGEST_NAME) this.refuse(`name is too long: the most is ${LONGEST_NAME} characters`);
    this.topics = options ? this.#readTopics(topics ?? []) : (settings.topics ?? []);
    this.values = Object.fromEntries(OPTION_NAMES.map((option) => [option, this.#read(option)])) as Options;
    this.sharedLimit = sharedLimit;
    const { data: priority = 0, error } = wholeNumber.safeParse(options?.priority?.trim() ?? '0');
    if (error) this.refuse(`priority=${options?.priority} ${error.issues[0].message}`);
    this.priority = priority;
  }

  /** The route itself gives it. */
  isOwn(option: OptionName): boolean {
    return this.#own?.[option] !== undefined;
  }

  isSet(option: OptionName): boolean {
    return this.isOwn(option) || (this.#settings.typed.has(option) && !this.#unset.includes(option));
  }

  /** As the user wrote it, or would. */
  spell(option: OptionName): string {
    if (this.isOwn(option)) return `${option}=${this.#own?.[option]}`;
    const { spell, typed } = this.#settings;
    if (this.isSet(option)) return `${spell(option)}=${typed.get(option)}`;
    return this.#own ? option : spell(option);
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
    const result = text === undefined ? undefined : SETTINGS[option].value.safeParse(text.trim());
    if (result?.error) this.refuse(`${this.spell(option)} ${result.error.issues[0].message}`);
    return result?.data ?? this.#settings[option];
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
