import { routesOf, type AnyHandler } from '../../workers/exported-routes.js';
import { Findings } from '../config/findings.js';
import { resolveRouting } from '../config/routing.js';
import type { Written } from '../config/schema.js';
import { settle } from '../config/settings.js';
import type { Ordering } from '../config/values.js';
import type { Route } from '../handler/routes.js';
import type { KafkaRecord } from '../handler/types.js';

/** A worker's own settings are not known here. It may well have a dead-letter topic, which some options need. */
const SETTINGS: Written = {
  own: new Map([['deadLetterTopic', 'keylane.test.dead-letters']]),
  kafka: new Map([
    ['bootstrap.servers', 'localhost:9092'],
    ['group.id', 'test'],
  ]),
  ignored: [],
};

export interface ChosenRoute {
  handler: AnyHandler;
  ordering: Ordering;
  /** Whether the route's filter lets it run. */
  passes: (record: KafkaRecord) => boolean;
}

/** The route to which a worker would give these records. It throws for routes that a worker would refuse. */
export function chooseRoute(routes: readonly Route[], records: readonly KafkaRecord[]): ChosenRoute {
  const exported = routesOf(routes, 'the handler');
  const settings = settle(SETTINGS, () => ({ known: true }), true, new Findings('option'));
  const descriptions = exported.map(({ description }) => description);
  const routing = resolveRouting(settings, descriptions);
  const [route, ...rest] = records.map(({ topic }) => {
    const index = routing.routeOf(topic);
    if (index !== undefined) return routing.routes[index];
    throw new TypeError(
      `no route takes the topic ${topic}: they read ${routing.topics.join(', ')}. Write createRecord({ topic })`,
    );
  });
  const other = rest.find((each) => each !== route);
  if (other) throw new TypeError(`a batch is of one route, and these records go to ${route.name} and to ${other.name}`);
  const { filter = [], ordering } = route;
  return {
    handler: exported[route.exported].handler,
    ordering,
    passes: (record) =>
      filter.every(([name, ...values]) => values.some((value) => record.header(name)?.equals(Buffer.from(value)))),
  };
}
