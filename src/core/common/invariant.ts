/** The core has found its own state wrong. Nothing that it would commit can be trusted. */
export class InvariantError extends Error {
  override readonly name = 'InvariantError';
}

/** `which` is the id of the record, lane, thread or partition, apart so that a check that holds builds no text. */
export function invariant(holds: boolean, rule: string, which?: number): asserts holds {
  if (!holds) throw new InvariantError(which === undefined ? rule : `${rule} (id ${which})`);
}

/** The changes that a state machine allows: for each state, those that may follow it. */
export class Transitions<State extends number> {
  readonly #subject: string;
  readonly #names: string[] = [];
  /** By state, a bit for each state that may follow. */
  readonly #allowed = new Int32Array(32);

  constructor(subject: string, states: Record<string, State>, allowed: readonly [from: State, to: State[]][]) {
    this.#subject = subject;
    for (const [name, state] of Object.entries(states)) this.#names[state] = name;
    for (const [from, to] of allowed) for (const state of to) this.#allowed[from] |= 1 << state;
  }

  check(id: number, from: number, to: State): void {
    if ((this.#allowed[from] & (1 << to)) === 0) this.#refuse(id, from, to);
  }

  #refuse(id: number, from: number, to: State): never {
    throw new InvariantError(`a ${this.#subject} cannot go from ${this.#names[from]} to ${this.#names[to]} (id ${id})`);
  }
}
