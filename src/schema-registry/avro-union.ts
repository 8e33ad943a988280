import { logicalOf } from './avro-logical.js';
import { decodedKind, isAmbiguous, type AvroType } from './avro-types.js';
import { kindOf, wrongKind } from './fit.js';
import { Misfit } from './misfit.js';

export interface Branch {
  index: number;
  /** The key under which the value stands, if it names its branch. */
  wrappedIn?: string;
}

/** What a type takes beside the kind that it is decoded to. */
const OTHER_KINDS: Record<string, string[] | undefined> = { int: ['bigint'], long: ['number'], map: ['Map'] };

/** Finds the branch for a value, and never guesses between two. */
export function branchPicker(branches: AvroType[]): (value: unknown) => Branch {
  const names = branches.map(({ name }) => name);
  const exact = byKind(branches, (branch) => [decodedKind(branch)]);
  const other = byKind(branches, (branch) => [
    ...(OTHER_KINDS[branch.type] ?? []),
    ...(logicalOf(branch)?.kinds ?? []),
  ]);
  // Otherwise the decoder gives a record or a map as it is, and its one key may happen to be a branch's name.
  const mayName = isAmbiguous(branches) || !exact.has('object');
  const long = names.indexOf('long');

  return (value) => {
    const kind = kindOf(value);
    if (kind === 'object' && mayName) {
      const keys = Object.keys(value as object);
      if (keys.length === 1 && names.includes(keys[0])) return { index: names.indexOf(keys[0]), wrappedIn: keys[0] };
    }
    const found = exact.get(kind) ?? other.get(kind);
    if (!found) throw wrongKind(names.join(' or '), value);
    const [index] = found;
    if (found.length > 1) {
      const choices = found.map((at) => names[at]).join(' or ');
      throw new Misfit(`it may be ${choices}: name the branch, as in { '${names[index]}': value }`);
    }
    const outgrowsInt = long >= 0 && names[index] === 'int' && value !== ((value as number) | 0);
    return { index: outgrowsInt ? long : index };
  };
}

function byKind(branches: AvroType[], kindsOf: (branch: AvroType) => string[]): Map<string, number[]> {
  const indexes = new Map<string, number[]>();
  branches.forEach((branch, index) => {
    for (const kind of kindsOf(branch)) indexes.set(kind, [...(indexes.get(kind) ?? []), index]);
  });
  return indexes;
}
