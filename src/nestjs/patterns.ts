import { inspect, types } from 'node:util';
import type { MessageHandler } from '@nestjs/microservices';

export const NO_REPLIES = 'Keylane carries only events, and has no request-reply';

interface Expression {
  expression: RegExp;
  handlers: MessageHandler[];
}

/** The controllers' patterns, and the handlers of each. */
export class Patterns {
  /** Why the server cannot start. */
  readonly problems: string[] = [];

  readonly #names = new Map<string, MessageHandler[]>();
  readonly #expressions = new Map<string, Expression>();

  /** As `createConsumer` takes them. Its patterns start with ^, and a controller's may match anywhere. */
  get topics(): string[] {
    const anchored = (source: string): string => (source.startsWith('^') ? source : `^.*(?:${source})`);
    return [...this.#names.keys(), ...[...this.#expressions.keys()].map(anchored)];
  }

  add(pattern: unknown, handler: MessageHandler, isEventHandler: boolean): void {
    const shown = inspect(pattern, { breakLength: Infinity });
    if (!isEventHandler) {
      this.problems.push(
        `@MessagePattern(${shown}) answers requests. ${NO_REPLIES}: write @EventPattern if nobody waits for the answer, or name another transport as its second argument`,
      );
    } else if (types.isRegExp(pattern)) {
      const { source, ignoreCase } = pattern;
      if (ignoreCase)
        this.problems.push(`@EventPattern(${shown}) cannot have the flag i: write each letter like [Oo] instead`);
      // With no flags, it remembers nothing from one test to the next.
      const entry = this.#expressions.get(source) ?? { expression: new RegExp(source), handlers: [] };
      entry.handlers.push(handler);
      this.#expressions.set(source, entry);
    } else if ((typeof pattern === 'string' || typeof pattern === 'number') && /^[\w.-]{1,249}$/.test(`${pattern}`)) {
      this.#names.set(`${pattern}`, [...(this.#names.get(`${pattern}`) ?? []), handler]);
    } else {
      this.problems.push(
        `@EventPattern(${shown}) names no topic: write a name of letters, digits, ".", "_" and "-" or a RegExp, or name another transport as its second argument`,
      );
    }
  }

  /** As in Nest, a name goes before the expressions, and of those the first that matches takes the topic. */
  handlersOf(pattern: string): readonly MessageHandler[] | undefined {
    return (
      this.#names.get(pattern) ??
      [...this.#expressions.values()].find(({ expression }) => expression.test(pattern))?.handlers
    );
  }
}
