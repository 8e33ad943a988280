/**
 * Decorator metadata names types. A file that is compiled alone cannot tell which of them exist when it runs: an
 * interface does not, a package may have types alone, and a class in an import cycle may not be there yet. This makes
 * each such one `Object`.
 */
import { pathToFileURL } from 'node:url';
import type TS from 'typescript';

export type Transformer = TS.TransformerFactory<TS.SourceFile>;

/** Before a specifier: if there is no such module, an empty one will do. */
export const OPTIONAL = 'keylane-optional:';

/** Compiled code calls this as a global. It cannot import it, since it lies outside this package. */
export function orIfMissing<T>(read: () => T, instead: T): T {
  const recover = (error: NodeJS.ErrnoException): T => {
    if (instead === Object || /MODULE_NOT_FOUND|PATH_NOT_EXPORTED|DIR_IMPORT/.test(String(error.code))) return instead;
    throw error;
  };
  try {
    const value = read();
    return value instanceof Promise ? (value.catch(recover) as T) : value;
  } catch (error) {
    return recover(error as Error);
  }
}

/** What a statement imports. A namespace has no `name`. */
export function importedNames(ts: typeof TS, node: TS.Node): { local: string; name?: string }[] {
  const { name, namedBindings: named } = (ts.isImportDeclaration(node) && node.importClause) || {};
  const first = name ? [{ local: name.text, name: 'default' }] : [];
  if (!named) return first;
  if (ts.isNamespaceImport(named)) return [...first, { local: named.name.text }];
  return [...first, ...named.elements.map((e) => ({ local: e.name.text, name: (e.propertyName ?? e.name).text }))];
}

/** `used` has the imports that the file needs without metadata. */
export function optionalTypes(ts: typeof TS, used: string[], esm: boolean): Transformer {
  const { factory: f } = ts;
  const optional = (read: TS.Expression, instead: TS.Expression): TS.Expression =>
    f.createCallExpression(f.createIdentifier('keylaneOrIfMissing'), undefined, [
      f.createArrowFunction(undefined, undefined, [], undefined, undefined, read),
      instead,
    ]);
  const isCall = (node: TS.Node, name: string): node is TS.CallExpression =>
    ts.isCallExpression(node) && ts.isIdentifier(node.expression) && node.expression.text === name;

  return (context) => (root) => {
    /** A missing export fails an ES module, but not a namespace. So each of these types is read from one. */
    const exportOf = new Map<string, string | undefined>();
    const importOne = (node: TS.ImportDeclaration, local: string, name?: string): TS.Node => {
      const isType = !used.includes(local);
      if (isType) exportOf.set(local, name);
      const id = f.createIdentifier(local);
      const binding =
        name && !isType
          ? f.createNamedImports([f.createImportSpecifier(false, f.createStringLiteral(name), id)])
          : f.createNamespaceImport(id);
      const from = f.createStringLiteral((isType ? OPTIONAL : '') + (node.moduleSpecifier as TS.StringLiteral).text);
      const clause = f.createImportClause(undefined, undefined, binding);
      return f.createImportDeclaration(undefined, clause, from, node.attributes);
    };
    const inImport = (node: TS.Node): TS.Node =>
      isCall(node, 'require')
        ? optional(node, f.createObjectLiteralExpression())
        : ts.visitEachChild(node, inImport, context);
    const imports = (node: TS.Node): TS.VisitResult<TS.Node> => {
      const names = importedNames(ts, esm ? node : ts.getOriginalNode(node));
      if (esm && names.some(({ local }) => !used.includes(local)))
        return names.map(({ local, name }) => importOne(node as TS.ImportDeclaration, local, name));
      return names.length > 0 && !names.some(({ local }) => used.includes(local)) ? inImport(node) : node;
    };
    const inType = (node: TS.Node): TS.Node => {
      if (ts.isPropertyAccessExpression(node))
        return f.updatePropertyAccessExpression(node, inType(node.expression) as TS.Expression, node.name);
      const name = ts.isIdentifier(node) && exportOf.get(node.text);
      if (name) return f.createElementAccessExpression(node, f.createStringLiteral(name));
      return ts.visitEachChild(node, inType, context);
    };
    const guard = (type: TS.Expression): TS.Expression =>
      ts.isArrayLiteralExpression(type)
        ? f.createArrayLiteralExpression(type.elements.map(guard))
        : optional(inType(type) as TS.Expression, f.createIdentifier('Object'));
    const visit = (node: TS.Node): TS.Node => {
      if (isCall(node, '__metadata'))
        return f.updateCallExpression(node, node.expression, undefined, [node.arguments[0], guard(node.arguments[1])]);
      // CommonJS has no `import.meta`, but tsx gives the other files one.
      if (!esm && ts.isMetaProperty(node) && node.name.text === 'meta')
        return f.createObjectLiteralExpression([
          f.createPropertyAssignment('url', f.createStringLiteral(pathToFileURL(root.fileName).href)),
        ]);
      return ts.visitEachChild(node, visit, context);
    };
    return ts.visitEachChild(ts.visitEachChild(root, imports, context), visit, context);
  };
}
