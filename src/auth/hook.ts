import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import { callClean } from '../protocol/clean-context.js';
import { createFate, endThread } from '../protocol/fate.js';
import type { ModuleTask } from '../protocol/messages.js';
import { messageOf } from '../protocol/thrown.js';
import { readToken, type FromAuthThread, type Token } from '../protocol/token.js';

/** The user's `auth()`, wherever it runs. One call is made at a time. */
export interface Hook {
  /** False when the module has none. */
  load(): Promise<boolean>;
  call(): Promise<Token>;
  /** Gives up on whatever is running. It may be called again afterwards. */
  abandon(): void;
}

export function functionHook(auth: () => unknown): Hook {
  return {
    load: () => Promise.resolve(true),
    call: async () => readToken(await callClean(auth), Date.now()),
    abandon: () => undefined,
  };
}

/** A module's hook, on a thread of its own. One that has died or been abandoned is replaced at the next call. */
export class ThreadHook implements Hook {
  readonly #task: ModuleTask;
  #worker: Worker | undefined;
  #fate = createFate();
  #onAnswer: ((answer: FromAuthThread | Error) => void) | undefined;

  constructor(task: ModuleTask) {
    this.#task = task;
  }

  async load(): Promise<boolean> {
    const program = createRequire(import.meta.url).resolve('#auth-thread');
    const workerData = { ...this.#task, fate: (this.#fate = createFate()) };
    const worker = (this.#worker = new Worker(program, { workerData, name: 'auth' }));
    const hear = (answer: FromAuthThread | Error): void => {
      if (worker !== this.#worker) return;
      if (answer instanceof Error) this.#worker = undefined;
      this.#onAnswer?.(answer);
    };
    worker.on('message', hear);
    worker.on('error', (error: unknown) => hear(error instanceof Error ? error : new Error(messageOf(error))));
    worker.on('exit', (code) => hear(new Error(`its thread exited with code ${code}`)));
    try {
      const answer = await this.#answer();
      if (answer.type === 'loaded' && answer.hasHook) return true;
      this.abandon();
      return false;
    } catch (error) {
      if (worker === this.#worker) this.abandon();
      throw error;
    }
  }

  async call(): Promise<Token> {
    if (!this.#worker && !(await this.load())) throw new Error(`${this.#task.path} no longer has auth()`);
    this.#worker?.postMessage({ type: 'auth' });
    const answer = await this.#answer();
    if (answer.type !== 'token') throw new Error(`the thread of auth() answered ${answer.type}`);
    return answer.token;
  }

  abandon(): void {
    // One that is in a blocking call does not stop. Node still waits for it at the exit, which the commands bound.
    this.#worker?.unref();
    if (this.#worker) endThread(this.#fate, this.#worker);
    this.#worker = undefined;
    this.#onAnswer?.(new Error('it was given up on'));
  }

  #answer(): Promise<FromAuthThread> {
    this.#worker?.ref();
    return new Promise((resolve, reject) => {
      this.#onAnswer = (answer) => {
        // Between two calls, it must not keep alive a program that has ended.
        this.#worker?.unref();
        this.#onAnswer = undefined;
        if (answer instanceof Error) reject(answer);
        else if (answer.type === 'failed') reject(Object.assign(new Error(), answer.failure));
        else resolve(answer);
      };
    });
  }
}
