import { startTokens, tokensFor } from '../auth/open.js';
import type { Tokens } from '../auth/tokens.js';
import type { Properties } from '../config/kafka-properties.js';
import type { Settings } from '../config/settings.js';
import { Cluster } from '../kafka/cluster.js';
import type { Diagnosis } from '../kafka/errors.js';
import type { ClientListener } from '../kafka/listener.js';

const CONNECT_MS = 10_000;

/** A command's way to the user's cluster, by the worker's own settings. It joins no group. */
export class Connection implements ClientListener {
  readonly cluster: Cluster;
  readonly tokens: Tokens | undefined;
  /** The worker's, without those of its group. */
  readonly properties: Properties;
  readonly #settings: Settings;
  #problem: Diagnosis | undefined;

  constructor(settings: Settings) {
    this.#settings = settings;
    this.tokens = tokensFor(settings);
    const shared = Object.entries(settings.kafka).filter(([name]) => !/^(group\.|auto\.offset\.reset$)/.test(name));
    this.properties = Object.fromEntries(shared);
    this.cluster = this.client();
  }

  /** One more client, which the caller closes. */
  client(): Cluster {
    return new Cluster(this.properties, this, this.tokens);
  }

  /** Resolves to the topics that this principal may see, with their partition counts. */
  async open(): Promise<Map<string, number>> {
    if (this.tokens) await startTokens(this.tokens, this.#settings, { failed: (why) => this.problem(why) });
    try {
      return await this.cluster.topics(CONNECT_MS);
    } catch (cause) {
      const { advice, detail = (cause as Error).message, cause: kind = 'unreachable' } = this.#problem ?? {};
      const remedy = kind === 'unreachable' ? 'Check KAFKA_BOOTSTRAP_SERVERS and KAFKA_SECURITY_PROTOCOL' : advice;
      const servers = this.properties['bootstrap.servers'];
      throw new Error(`cannot connect to Kafka at ${servers} (${detail}). ${remedy}`, { cause });
    }
  }

  close(): void {
    this.cluster.close();
    this.tokens?.close();
  }

  log(): void {}

  problem(diagnosis: Diagnosis): void {
    // A refused login is followed by "all brokers are down", which says less.
    if (this.#problem && diagnosis.cause === 'unreachable') return;
    this.#problem = { ...diagnosis, detail: this.tokens?.redact(diagnosis.detail) ?? diagnosis.detail };
  }
}
