/** The `auth()` of the first of these that has one. */
export function authOf(...holders: unknown[]): (() => unknown) | undefined {
  for (const holder of holders) {
    const auth = (holder as { auth?: unknown } | null | undefined)?.auth;
    if (typeof auth === 'function') return () => auth.call(holder) as unknown;
  }
  return undefined;
}
