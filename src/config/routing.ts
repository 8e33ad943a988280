import { MOST_ROUTES, type RouteDescription } from '../protocol/messages.js';
import type { Spell } from '../protocol/spelling.js';
import { Findings } from './findings.js';
import { OPTION_NAMES, RouteOptions, type OptionName, type Options } from './route-options.js';
import { noTopics, SettingsError, type Settings } from './settings.js';

const BATCH_OPTIONS = OPTION_NAMES.filter((option) => option.startsWith('batch'));

export interface ResolvedRoute extends Options {
  name: string;
  /** Its place among those that the module exports. */
  exported: number;
  batches: boolean;
  priority: number;
  /** Routes with the same number share their `rateLimit`. */
  sharedLimit: number | undefined;
}

/** What a worker reads, and how, once its handler's module is known. */
export interface Routing {
  /** Those that can get a topic here. The setting `topics` may have left others out. */
  routes: ResolvedRoute[];
  /** Names, and patterns that start with ^. */
  topics: readonly string[];
  /** An index into `routes`. A dead-letter topic has none, unless a route asks for it by name. */
  routeOf(topic: string): number | undefined;
  reads(topic: string): boolean;
  warnings: string[];
}

const isPattern = (entry: string): boolean => entry.startsWith('^');
const matches = (entries: readonly string[], topic: string): boolean =>
  entries.some((entry) => (isPattern(entry) ? new RegExp(entry).test(topic) : entry === topic));

/** Throws a SettingsError that lists every problem. */
export function resolveRouting(settings: Settings, descriptions: readonly RouteDescription[]): Routing {
  if (descriptions.length > MOST_ROUTES) {
    throw new SettingsError([`The handler's module has ${descriptions.length} routes: the most is ${MOST_ROUTES}`]);
  }
  const findings = new Findings(settings.spelling);
  const { topics: chosen, spell } = settings;
  const single = descriptions[0].options === undefined;
  const all = descriptions.map((description, index) => new RouteOptions(description, index, settings, findings));
  if (single && !chosen) findings.problems.push(noTopics(spell));
  const deadLetterTopics = all.flatMap(({ values }) => values.deadLetterTopic ?? []);
  const firstFor = (topic: string): RouteOptions | undefined =>
    all.find(({ topics }) => (deadLetterTopics.includes(topic) ? topics.includes(topic) : matches(topics, topic)));

  for (const route of all) {
    checkPolicy(route, all);
    checkTopics(route, all, firstFor, single, spell);
  }
  for (const topic of single ? [] : (chosen ?? [])) {
    if (isPattern(topic) || firstFor(topic)) continue;
    findings.problems.push(
      `${spell('topics')} has ${topic}, which no route takes: add it to a route's topics, or take it out`,
    );
  }
  const used = all.filter((route) => single || !chosen || mayGet(route, chosen, firstFor));
  if (used.length === 0 && findings.problems.length === 0)
    findings.problems.push(`${spell('topics')} matches no topic of any route`);
  if (findings.problems.length > 0) throw new SettingsError(findings.problems);

  const known = new Map<string, number>();
  return {
    routes: used.map((route) => {
      const { name, batches, values, priority, sharedLimit } = route;
      // Of the two, the one that was chosen more narrowly stands.
      const firstStands =
        route.isOwn('retryBackoff') || (route.isSet('retryBackoff') && !route.isOwn('retryBackoffMax'));
      const retryBackoffMax = Math.max(values.retryBackoffMax, firstStands ? values.retryBackoff : 0);
      return { ...values, retryBackoffMax, name, batches, priority, sharedLimit, exported: all.indexOf(route) };
    }),
    topics: chosen ?? [...new Set(all.flatMap(({ topics }) => topics))],
    routeOf(topic) {
      if (!known.has(topic)) known.set(topic, used.indexOf(firstFor(topic) as RouteOptions));
      const index = known.get(topic) ?? -1;
      return index < 0 ? undefined : index;
    },
    reads(topic) {
      return matches(this.topics, topic) && this.routeOf(topic) !== undefined;
    },
    warnings: findings.warnings,
  };
}

/** Two patterns may always overlap. */
function mayGet(
  route: RouteOptions,
  chosen: readonly string[],
  firstFor: (topic: string) => RouteOptions | undefined,
): boolean {
  if (route.topics.some(isPattern) && chosen.some(isPattern)) return true;
  return [...chosen, ...route.topics].some(
    (name) => !isPattern(name) && matches(chosen, name) && firstFor(name) === route,
  );
}

function checkPolicy(route: RouteOptions, all: readonly RouteOptions[]): void {
  const { values, batches } = route;
  for (const option of ['maxAttempts', 'giveUpAfter'] as const) {
    // A setting is a default for the routes that can use it.
    const meant =
      route.isOwn(option) ||
      (route.isSet(option) && route === all[0] && !all.some((each) => each.values.deadLetterTopic));
    if (meant && values.deadLetterTopic === undefined && !route.isSet('deadLetterTopic')) {
      route.refuse(
        `${route.spell(option)} needs ${route.spell('deadLetterTopic')}: with none, a record is retried for ever, never dropped`,
      );
    }
  }
  if (values.retryBackoff > values.retryBackoffMax && route.isOwn('retryBackoff') && route.isOwn('retryBackoffMax')) {
    route.refuse(
      `${route.spell('retryBackoff')} is longer than ${route.spell('retryBackoffMax')}: swap them, or raise the most`,
    );
  }
  if (values.keyRateLimit !== undefined && values.ordering === 'none') {
    route.refuse(
      `${route.spell('keyRateLimit')} limits each lane, and with ${route.spell('ordering')} there are none: order by key or by a header`,
    );
  }
  if (batches && values.batchKeep === 'last' && values.ordering !== 'key') {
    route.refuse(
      `${route.spell('batchKeep')} keeps each key's newest record, so it needs ordering by key, not ${route.spell('ordering')}`,
    );
  }
  if (route.claims && values.batchKeep === 'last') {
    route.refuse(
      `${route.spell('batchKeep')} cannot go with idempotentBatch: a superseded record gets no claim, so a crash could apply it late. Keep all`,
    );
  }
  const chosen = (option: OptionName): boolean => (all.length === 1 ? route.isSet(option) : route.isOwn(option));
  if (batches && chosen('concurrency')) {
    route.warn(
      `${route.spell('concurrency')} has no effect on handleBatch: ${route.spell('batchConcurrency')} says how many batches run at once`,
    );
  }
  for (const option of batches ? [] : BATCH_OPTIONS.filter(chosen)) {
    route.warn(`${route.spell(option)} has no effect, because the handler has no handleBatch`);
  }
}

function checkTopics(
  route: RouteOptions,
  all: readonly RouteOptions[],
  firstFor: (topic: string) => RouteOptions | undefined,
  single: boolean,
  spell: Spell,
): void {
  const { topics, name, values } = route;
  const where = single ? spell('topics') : 'its topics';
  if (name && all.find((each) => each.name === name) !== route) {
    route.refuse(
      'an earlier route has the same name or topics: the first that matches takes a topic, and each needs a name of its own',
    );
  } else if (topics.length > 0 && topics.every((entry) => !isPattern(entry) && firstFor(entry) !== route)) {
    route.refuse('earlier routes take all its topics, so it would never run: the first that matches takes a topic');
  }
  for (const earlier of all.slice(0, all.indexOf(route)).filter(({ values }) => values.filter)) {
    const dropped = (entry: string): string =>
      `${entry} goes to the route ${earlier.name}, whose filter drops records and does not pass them on`;
    const taken = topics.filter((entry) =>
      isPattern(entry) ? earlier.topics.includes(entry) : firstFor(entry) === earlier,
    );
    for (const entry of taken) route.refuse(`${dropped(entry)}: give each topic to one route`);
    for (const entry of earlier.topics.filter((each) => !isPattern(each) && matches(topics.filter(isPattern), each)))
      route.warn(dropped(entry));
  }
  const topic = values.deadLetterTopic;
  if (topic === undefined) return;
  // Another route may read them, as long as they do not come back.
  let reader = firstFor(topic);
  for (let hops = 0; reader && reader !== route && hops < all.length; hops++) {
    const next: string | undefined = reader.values.deadLetterTopic;
    reader = next === undefined ? undefined : firstFor(next);
  }
  if (reader === route) {
    const remedy = topics.includes(topic)
      ? single
        ? `take it out of ${where}`
        : 'give this route another deadLetterTopic, or null'
      : 'give the route that reads it another dead-letter topic';
    route.refuse(
      `${route.spell('deadLetterTopic')} is also read, so its dead letters would go round for ever: ${remedy}`,
    );
  }
  for (const entry of topics.filter((each) => isPattern(each) && matches([each], topic))) {
    route.warn(
      `"${entry}" in ${where} matches the dead-letter topic ${topic}, which is left out so that its dead letters do not go round for ever`,
    );
  }
}
