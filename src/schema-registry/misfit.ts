/** Says why a value does not fit its schema, and never quotes it. */
export class Misfit extends Error {
  /** From the outside in. Each level adds its own as the error passes, so a value that fits pays for no path. */
  readonly steps: string[];

  constructor(reason: string, steps: string[] = []) {
    super(reason);
    this.steps = steps;
  }
}

export function within(step: string, error: unknown): unknown {
  if (error instanceof Misfit) error.steps.unshift(step);
  return error;
}
