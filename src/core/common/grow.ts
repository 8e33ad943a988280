/** A longer copy of a column. */
export function grown<T extends Uint8Array | Int32Array | Float64Array>(column: T, length: number): T {
  const longer = new (column.constructor as new (length: number) => T)(length);
  longer.set(column);
  return longer;
}
