const part = (fields) => Buffer.from(JSON.stringify(fields)).toString('base64url');

/** Every token begins with this. */
export const TOKEN_START = part({ alg: 'none' });

/** What the secure broker takes as `user`. */
export function unsignedToken(lifeMs, user = 'app') {
  const expiresAt = Date.now() + lifeMs;
  return {
    token: `${TOKEN_START}.${part({ sub: user, iat: Date.now() / 1000 - 1, exp: expiresAt / 1000 })}.`,
    expiresAt,
  };
}
