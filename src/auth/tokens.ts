import { backoffMs, type Wait } from '../core/common/index.js';
import { toFailure } from '../handler/failure.js';
import type { Diagnosis } from '../kafka/errors.js';
import type { TokenFeed } from '../kafka/login.js';
import { monotonicMs } from '../protocol/clock.js';
import type { Token } from '../protocol/token.js';
import type { Hook } from './hook.js';

const CALL_TIMEOUT_MS = 10_000;
/** A call may have to load the module again, and that can take longer than the call itself. */
const MOST_CALL_TIMEOUT_MS = 60_000;
const FIRST_BACKOFF_MS = 250;
const MOST_BACKOFF_MS = 10_000;
const LEAST_REFRESH_MS = 250;
const MOST_REFRESH_MS = 3_600_000;
/** Each of a client's connections reports a refusal, several times a second. */
const REFUSAL_REFRESH_MS = 5000;
const REMEMBERED_TOKENS = 8;
/** A token that was never returned can be known only by its looks. */
const TOKEN_LIKE = /\bBearer\s+\S+|\bBasic\s+[\w+/=]{8,}|[\w+=.~%-]{32,}/gi;
/** What an SDK or a failed command quotes of its request: a named secret, a user with a password, or a URL with one. */
const SECRET_AFTER =
  /((?:token|secret|password|assertion|key)["']?(?:=|:\s*["'])|(?:\s(?:-u|--user) |:\/\/)[^\s:/]+:(?!\d+\b))[^\s"'&@]+/gi;

export interface TokensListener {
  refreshed?(expiresAtMs: number): void;
  failed(diagnosis: Diagnosis): void;
}

/** Keeps a fresh token in every client, by asking the hook when half of the last one's life is over. */
export class Tokens implements TokenFeed {
  readonly #hook: Hook;
  readonly #followers = new Set<(token: Token) => void>();
  #listener: TokensListener | undefined;
  /** The newest first. */
  #recent: Token[] = [];
  #failure: { count: number; timeouts: number; sinceMs: number; what: string } | undefined;
  #timer: NodeJS.Timeout | undefined;
  #askedAtMs = 0;
  #state: 'new' | 'asking' | 'waiting' | 'closed' = 'new';

  constructor(hook: Hook) {
    this.#hook = hook;
  }

  /** One while the hook fails, and otherwise none. */
  get waits(): Wait[] {
    if (!this.#failure) return [];
    const { count, sinceMs, what } = this.#failure;
    const leftMs = (this.#recent.at(0)?.expiresAtMs ?? 0) - Date.now();
    const outlook = leftMs > 0 ? `The last token is good for ${Math.ceil(leftMs / 1000)} s more` : 'No token is valid';
    const times = count === 1 ? 'once' : `${count} times`;
    const sentence = `auth() has failed ${times} (${what}), and is being tried again. ${outlook}. See the kafka-problem lines in the log.`;
    return [{ what: 'token', sentence, sinceMs }];
  }

  /** No client can log in, and it is the hook's fault. */
  get lacking(): boolean {
    return this.#failure !== undefined && (this.#recent.at(0)?.expiresAtMs ?? 0) <= Date.now();
  }

  /**
   * Resolves once the hook has loaded, to false if there is none. The first token comes later. A module that must have
   * a hook, and hangs as it loads, is tried again like a call that hangs.
   */
  async start(listener: TokensListener, required = true): Promise<boolean> {
    this.#listener = listener;
    const late = new Promise<'late'>((resolve) => {
      if (required) this.#timer = setTimeout(resolve, CALL_TIMEOUT_MS, 'late');
    });
    const loaded = await Promise.race([this.#hook.load(), late]).finally(() => clearTimeout(this.#timer));
    if (this.#state !== 'new') return loaded !== false;
    if (loaded === 'late') {
      this.#state = 'waiting';
      this.#hook.abandon();
      this.#failed(`its module has not loaded in ${CALL_TIMEOUT_MS / 1000} s`, '', 1);
    } else if (loaded) {
      void this.#ask();
    }
    return loaded !== false;
  }

  follow(follower: (token: Token) => void): () => void {
    this.#followers.add(follower);
    if (this.#recent.length > 0) follower(this.#recent[0]);
    return () => this.#followers.delete(follower);
  }

  /** A broker has refused a login, so the token may have been revoked. */
  refused(): void {
    if (this.#state === 'waiting' && !this.#failure && monotonicMs() - this.#askedAtMs >= REFUSAL_REFRESH_MS)
      void this.#ask();
  }

  /** For a broker's words, which may quote what it was sent. */
  redact(text: string): string {
    return this.#recent.reduce((rest, { token }) => rest.replaceAll(token, '***'), text);
  }

  /** For what the user's module throws. */
  scrub(text: string): string {
    // A long name, such as an error's, has no digit.
    return this.redact(text)
      .replace(SECRET_AFTER, '$1***')
      .replace(TOKEN_LIKE, (found) => (/^[a-z_.]+$/i.test(found) ? found : '***'));
  }

  close(): void {
    this.#state = 'closed';
    clearTimeout(this.#timer);
    this.#hook.abandon();
  }

  async #ask(): Promise<void> {
    clearTimeout(this.#timer);
    this.#state = 'asking';
    this.#askedAtMs = monotonicMs();
    const timeoutMs = Math.min(MOST_CALL_TIMEOUT_MS, CALL_TIMEOUT_MS * 2 ** (this.#failure?.timeouts ?? 0));
    const late = new Promise<'late'>((resolve) => (this.#timer = setTimeout(resolve, timeoutMs, 'late')));
    const outcome = await Promise.race([this.#hook.call().catch((thrown: unknown) => ({ thrown })), late]);
    if (this.#state !== 'asking') return;
    clearTimeout(this.#timer);
    this.#state = 'waiting';
    if (outcome === 'late') {
      this.#hook.abandon();
      this.#failed(`no answer in ${timeoutMs / 1000} s`, '', 1);
    } else if ('thrown' in outcome) {
      const { name, message } = toFailure(outcome.thrown);
      this.#failed(this.scrub(name), this.scrub(message), 0);
    } else {
      this.#succeeded(outcome);
    }
  }

  #succeeded(token: Token): void {
    this.#failure = undefined;
    this.#recent = [token, ...this.#recent].slice(0, REMEMBERED_TOKENS);
    // A connection logs in again at nine tenths of its token's life, so the next must be there well before.
    this.#askAfter(Math.min(MOST_REFRESH_MS, Math.max(LEAST_REFRESH_MS, (token.expiresAtMs - Date.now()) / 2)));
    for (const follower of this.#followers) follower(token);
    this.#listener?.refreshed?.(token.expiresAtMs);
  }

  #failed(what: string, message: string, timedOut: number): void {
    const { count = 0, timeouts = 0, sinceMs = monotonicMs() } = this.#failure ?? {};
    this.#failure = { count: count + 1, timeouts: timeouts + timedOut, sinceMs, what };
    this.#askAfter(backoffMs(count + 1, FIRST_BACKOFF_MS, MOST_BACKOFF_MS, Math.random()));
    const advice = 'auth() has given no token; trying again. Check its credentials, and the way to what issues them';
    this.#listener?.failed({ cause: 'token', advice, detail: message ? `${what}: ${message}` : what });
  }

  #askAfter(delayMs: number): void {
    this.#timer = setTimeout(() => void this.#ask(), delayMs).unref();
  }
}
