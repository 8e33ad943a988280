import { noTokens } from '../config/login.js';
import { SettingsError, type Settings } from '../config/settings.js';
import { toFailure } from '../handler/failure.js';
import { addonPath } from '../kafka/addon.js';
import { functionHook, ThreadHook } from './hook.js';
import { Tokens, type TokensListener } from './tokens.js';

/** Undefined when the settings log in without a hook. `auth` is one that runs on this thread. */
export function tokensFor(
  { authHook: wanted, preloadPath, spell }: Settings,
  auth?: () => unknown,
): Tokens | undefined {
  if (!wanted) return undefined;
  if (auth) return new Tokens(functionHook(auth));
  if (wanted.path) return new Tokens(new ThreadHook({ path: wanted.path, preloadPath, addonPath }));
  if (wanted.required) throw new SettingsError([noTokens(spell)]);
  return undefined;
}

/** Throws a SettingsError when the hook does not load, or is needed and is not there. */
export async function startTokens(
  tokens: Tokens,
  { authHook: auth, spell }: Settings,
  listener: TokensListener,
): Promise<void> {
  const hasHook = await tokens.start(listener, auth?.required).catch((error: unknown) => {
    throw new SettingsError([
      `${auth?.path} does not load, so auth() cannot be called: ${tokens.scrub(toFailure(error).message)}`,
    ]);
  });
  if (!hasHook && auth?.required) throw new SettingsError([`${auth.path} has no auth(). ${noTokens(spell)}`]);
}
