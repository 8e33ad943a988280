import { isDeepStrictEqual } from 'node:util';
import { resolveRouting, type Routing } from '../config/routing.js';
import { SettingsError, type Settings } from '../config/settings.js';
import type { RouteSettings } from '../core/common/index.js';
import type { PoolRoute } from '../pool/supervisor.js';
import type { Failure, RouteDescription } from '../protocol/messages.js';
import { routeSettingsOf } from './client-options.js';

const CHANGED =
  "the handler's module gives other routes or options than it did in the first thread: they must be the same each time it loads, so restart the worker to change them";

/** Learns the routes from the first thread that loads the handler's module, and holds every later thread to them. */
export class RouteBook {
  routing: Routing | undefined;
  /** Why they were refused, if they were. */
  problems: readonly string[] = [];

  readonly #settings: Settings;
  readonly #known: (routing: Routing, routes: RouteSettings[]) => void;
  /** Only in a replay. */
  readonly #reroute: ((routing: Routing) => Routing) | undefined;
  #first: { descriptions: RouteDescription[]; answer: PoolRoute[] | Failure } | undefined;

  /** `known` is called once, before any thread is set up. It may throw a SettingsError. */
  constructor(
    settings: Settings,
    known: (routing: Routing, routes: RouteSettings[]) => void,
    reroute?: (routing: Routing) => Routing,
  ) {
    this.#reroute = reroute;
    this.#settings = settings;
    this.#known = known;
  }

  /** Empty for a module with one handler. */
  get names(): string[] {
    const answer = this.#first?.answer;
    return Array.isArray(answer) ? answer.flatMap(({ name }) => name ?? []) : [];
  }

  nameOf(topic: string): string | undefined {
    return this.names[this.routing?.routeOf(topic) ?? -1];
  }

  deadLetterTopicOf(topic: string): string | undefined {
    const route = this.routing?.reads(topic) ? this.routing.routeOf(topic) : undefined;
    return route === undefined ? undefined : this.routing?.routes[route].deadLetterTopic;
  }

  loaded(descriptions: RouteDescription[]): PoolRoute[] | Failure {
    const first = (this.#first ??= { descriptions, answer: this.#resolve(descriptions) });
    return isDeepStrictEqual(descriptions, first.descriptions) ? first.answer : refusal(CHANGED);
  }

  #resolve(descriptions: RouteDescription[]): PoolRoute[] | Failure {
    try {
      const resolved = resolveRouting(this.#settings, descriptions);
      const routing = this.#reroute?.(resolved) ?? resolved;
      const replays = this.#reroute !== undefined;
      const routes = routing.routes.map((route) => ({ ...routeSettingsOf(route, this.#settings.threads), replays }));
      this.#known(routing, routes);
      this.routing = routing;
      return routing.routes.map(({ exported, name, batchKeep, priority }, index) => ({
        exported,
        name: descriptions[exported].options && name,
        keepsLast: batchKeep === 'last',
        priority,
        concurrency: routes[index].concurrency,
      }));
    } catch (error) {
      if (!(error instanceof SettingsError)) throw error;
      this.problems = error.problems;
      return refusal(error.message);
    }
  }
}

function refusal(message: string): Failure {
  return { kind: 'error', name: 'SettingsError', message };
}
