/**
 * Decorator metadata names types. A file that is compiled alone cannot tell which of them exist when it runs: an
 * interface does not, a package may have types alone, and a class in an import cycle may not be there yet. This makes
 * each such one `Object`. It works on oxc's output, which prints an import on one line, and keeps every line in place.
 */

/** Before a specifier: if there is no such module, an empty one will do. */
export const OPTIONAL = 'keylane-optional:';

const IMPORT = /^import (.+?) from (".*?")(.*);$/gm;
const TYPE = /(?:typeof \S+ === "undefined"(?: \|\| )?)+ \? Object : ([\p{ID_Continue}$]+)([\p{ID_Continue}$.]*)/gu;

export const TYPE_HELPERS = {
  typeOf(read: () => unknown): unknown {
    try {
      const type = read();
      return typeof type === 'function' ? type : Object;
    } catch {
      return Object;
    }
  },
  optional(load: () => unknown): unknown {
    try {
      return load();
    } catch (error) {
      if (isNotFound(error)) return {};
      throw error;
    }
  },
};

export function isNotFound(error: unknown): boolean {
  return /MODULE_NOT_FOUND|PATH_NOT_EXPORTED|DIR_IMPORT/.test(String((error as NodeJS.ErrnoException).code));
}

/** `plain` is the same file compiled without metadata, so it imports only what its code uses. */
export function withOptionalTypes(code: string, plain: string, format: 'cjs' | 'esm'): string {
  const used = new Set(
    [...plain.matchAll(IMPORT)].flatMap(([, clause]) => bindingsOf(clause).map(({ local }) => local)),
  );
  const moved = new Map<string, string>();
  const rewrite = (line: string, clause: string, from: string, rest: string, at: number): string => {
    const bindings = bindingsOf(clause);
    if (bindings.every(({ local }) => used.has(local))) return line;
    const module = `keylaneTypes${at}`;
    const kept = bindings.map(({ name, local }) => {
      if (used.has(local))
        return `import ${name === '*' ? `* as ${local}` : `{ ${name} as ${local} }`} from ${from}${rest};`;
      moved.set(local, name === '*' ? module : `${module}[${name.startsWith('"') ? name : `"${name}"`}]`);
      return '';
    });
    return format === 'esm'
      ? `${kept.join('')}import * as ${module} from "${OPTIONAL}${from.slice(1)};`
      : `${kept.join('')}const ${module} = babelHelpers.optional(() => require(${from}));`;
  };
  return code
    .replace(IMPORT, rewrite)
    .replace(
      TYPE,
      (_, first: string, more: string) => `babelHelpers.typeOf(() => ${moved.get(first) ?? first}${more})`,
    );
}

function bindingsOf(clause: string): { name: string; local: string }[] {
  const [outside, inside = ''] = clause.split(/[{}]/);
  const split = (list: string): string[][] =>
    list.split(',').flatMap((each) => (each.trim() ? [each.trim().split(' as ')] : []));
  return [
    ...split(outside).map(([name, local]) => (name === '*' ? { name, local } : { name: 'default', local: name })),
    ...split(inside).map(([name, local = name]) => ({ name, local })),
  ];
}
