import { Counter, Gauge, Histogram, Registry } from 'prom-client';

/** The outcomes of one topic's records, as plain numbers: a metrics call for each record would cost too much. */
export class TopicCounts {
  written = 0;
  failed = 0;
  unknown = 0;
}

/** A producer's own series. */
export class ProducerMetrics {
  readonly registry = new Registry();
  readonly duration: Histogram;
  readonly #topics = new Map<string, TopicCounts>();

  constructor(pending: () => { records: number; bytes: number }) {
    const registers = [this.registry];
    const topics = this.#topics;
    new Counter({
      name: 'keylane_producer_records_total',
      help: 'Records that were sent, by outcome: written, failed, or unknown if they may be written.',
      labelNames: ['topic', 'outcome'],
      registers,
      collect() {
        this.reset();
        for (const [topic, counts] of topics)
          for (const outcome of ['written', 'failed', 'unknown'] as const)
            this.inc({ topic, outcome }, counts[outcome]);
      },
    });
    for (const unit of ['records', 'bytes'] as const) {
      new Gauge({
        name: `keylane_producer_pending_${unit}`,
        help: `What Kafka has yet to acknowledge, in ${unit}.`,
        registers,
        collect() {
          this.set(pending()[unit]);
        },
      });
    }
    this.duration = new Histogram({
      name: 'keylane_producer_send_duration_seconds',
      help: 'From a send until its outcome, for a sample of the records.',
      buckets: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120],
      registers,
    });
  }

  of(topic: string): TopicCounts {
    let counts = this.#topics.get(topic);
    if (!counts) this.#topics.set(topic, (counts = new TopicCounts()));
    return counts;
  }
}
