import type { Routing } from '../config/routing.js';
import type { Settings } from '../config/settings.js';
import { Connection } from '../harness/connection.js';
import { loadRouting } from '../oncall/handler-routing.js';
import { planReplay, type ReplayRequest } from '../oncall/replay-plan.js';
import type { ReplayResult } from '../oncall/replay-result.js';
import { runReplay } from '../oncall/replay-run.js';
import type { Host } from '../runtime/host.js';
import { readFilters } from './replay-filters.js';

export interface ReplayOwner extends Pick<Host, 'log' | 'auth'> {
  /** Undefined until a thread has loaded the handler's module. */
  routing(): Routing | undefined;
  /** For the member that runs one route's dead letters. */
  hostOf(settings: Settings): Host;
  /** Keeps the handler set up meanwhile. */
  holding<T>(work: () => Promise<T>): Promise<T>;
}

/** A consumer's replays. They take turns, since two with the same filters would take over from each other. */
export class Replays {
  readonly #settings: Settings;
  readonly #owner: ReplayOwner;
  readonly #stop = new AbortController();
  #last: Promise<unknown> | undefined;

  constructor(settings: Settings, owner: ReplayOwner) {
    this.#settings = settings;
    this.#owner = owner;
  }

  async run(filters: unknown): Promise<ReplayResult> {
    const { request, dryRun } = readFilters(filters);
    const result = Promise.resolve(this.#last).then(() => this.#owner.holding(() => this.#run(request, dryRun)));
    this.#last = result.catch(() => undefined);
    return result;
  }

  /** Interrupts them. The promise is for their end, which is waited for within the shutdown timeout. */
  stop(): Promise<unknown> | undefined {
    this.#stop.abort(new DOMException('The consumer has been stopped, so it replays nothing', 'AbortError'));
    const last = this.#last;
    if (!last) return undefined;
    return new Promise((resolve) => {
      const late = setTimeout(resolve, this.#settings.shutdownTimeout);
      void last.then(resolve).then(() => clearTimeout(late));
    });
  }

  async #run(request: ReplayRequest, dryRun: boolean): Promise<ReplayResult> {
    const [settings, owner, { signal }] = [this.#settings, this.#owner, this.#stop];
    const { log } = owner;
    signal.throwIfAborted();
    const routing = owner.routing() ?? (await loadRouting(settings));
    const connection = new Connection(settings, owner.auth);
    try {
      const out = { note: (line: string) => log.warn({ event: 'replay-note' }, line) };
      const session = { settings, group: settings.kafka['group.id'], admin: await connection.open(), out, signal };
      const { passes } = await planReplay(session, routing, request);
      const result = await runReplay(session, passes, dryRun, (own) => owner.hostOf(own));
      const { records, succeeded, failed, interrupted } = result;
      if (!dryRun) log.info({ event: 'replayed', records, succeeded, failed, interrupted }, 'A replay has ended');
      return result;
    } finally {
      connection.close();
    }
  }
}
