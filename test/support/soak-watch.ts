/** Follows a long history of one topic, reading each event once: who has each partition, and how long any stood still. */
export class SoakWatch {
  #history;
  #seen = 0;
  #finished = 0;
  #partitions;
  #longestMs = { stayed: 0, moved: 0 };

  constructor(history, partitions) {
    this.#history = history;
    // `starter` started its last record, and `sinceMs` is when the present owner started its first.
    this.#partitions = Array.from({ length: partitions }, () => ({}));
  }

  get finished() {
    this.#catchUp();
    return this.#finished;
  }

  /** If these members share the partitions evenly and each partition has started a record: when the last one did. */
  settledAtMs(members) {
    this.#catchUp();
    const share = this.#partitions.length / members.length;
    const running = this.#partitions.filter(({ sinceMs }) => sinceMs !== undefined);
    const even = members.every((member) => running.filter(({ owner }) => owner === member).length === share);
    return even && Math.max(...running.map(({ sinceMs }) => sinceMs));
  }

  measureFromNow() {
    this.#catchUp();
    this.#longestMs = { stayed: 0, moved: 0 };
  }

  /** The longest time between two starts on one partition: by the same member, and by two. */
  longestPausesMs() {
    this.#catchUp();
    return { ...this.#longestMs };
  }

  #catchUp() {
    for (const events = this.#history.read(); this.#seen < events.length;) this.#take(events[this.#seen++]);
  }

  #take({ type, member, partition, partitions = [], atMs }) {
    if (type === 'finish') this.#finished++;
    if (type === 'start') this.#started(this.#partitions[partition], member, atMs);
    for (const state of partitions.map((each) => this.#partitions[each.partition])) {
      if (type !== 'assigned' && state.owner !== member) continue;
      state.owner = type === 'assigned' ? member : undefined;
      state.sinceMs = undefined;
    }
  }

  #started(state, member, atMs) {
    const kind = state.starter === member ? 'stayed' : 'moved';
    this.#longestMs[kind] = Math.max(this.#longestMs[kind], atMs - (state.startedAtMs ?? atMs));
    state.starter = member;
    state.startedAtMs = atMs;
    if (state.owner === member) state.sinceMs ??= atMs;
  }
}
