import { Registry } from 'prom-client';

type Listed = ReturnType<Registry['getMetricsAsArray']>;

/** A registry that also lists metrics which come and go. */
export class LiveRegistry extends Registry {
  readonly #more: () => Listed;

  constructor(more: () => Listed) {
    super();
    this.#more = more;
  }

  override getMetricsAsArray(): Listed {
    return [...super.getMetricsAsArray(), ...this.#more()];
  }
}
