/** The columns in which one dequeue describes the records that it moved into the addon's store. */
export interface RecordColumns {
  readonly ids: Int32Array;
  readonly sizes: Int32Array;
  /** -1 where the log has none. */
  readonly leaderEpochs: Int32Array;
  readonly offsets: Float64Array;
  readonly timestamps: Float64Array;
  /** 48 bits of the hash of the key, or of the header that orders its route, or NO_KEY. */
  readonly hashes: Float64Array;
}

export const NO_KEY = -1;

export function createRecordColumns(capacity: number): RecordColumns {
  return {
    ids: new Int32Array(capacity),
    sizes: new Int32Array(capacity),
    leaderEpochs: new Int32Array(capacity),
    offsets: new Float64Array(capacity),
    timestamps: new Float64Array(capacity),
    hashes: new Float64Array(capacity),
  };
}
