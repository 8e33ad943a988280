/**
 * Topic patterns are JavaScript's. It reads much of other dialects' syntax as plain letters, with no complaint, so that
 * syntax is translated or refused here. It helps that a topic name holds only letters, digits, ".", "_" and "-".
 */

const TOKEN = new RegExp(
  [
    /\\Q.*?(?:\\E|$)|\\k<\w+>|\\./,
    // As in POSIX, a "]" that comes first is in the class, if another one closes it.
    /\[\^?(?:\](?=[^[]*\]))?(?:\[:\w+:\]|\\.|[^\]\\])*\]/,
    /\(\?(?:<\w+>|<?[=!]|[a-z-]*:)/,
    /\{(?:\d+,?\d*|,\d+)\}/,
    /./,
  ]
    .map(({ source }) => source)
    .join('|'),
  'gs',
);

/** Each as far as it concerns the characters of a topic name. */
const POSIX_CLASSES = new Map(
  Object.entries({
    alnum: 'A-Za-z0-9',
    alpha: 'A-Za-z',
    digit: '0-9',
    lower: 'a-z',
    upper: 'A-Z',
    xdigit: '0-9A-Fa-f',
    word: '\\w',
    punct: '._\\-',
    graph: '!-~',
    print: '!-~',
    ascii: '!-~',
    blank: '\\s',
    space: '\\s',
    cntrl: '\\x00-\\x1f',
  }),
);

/** From Java, RE2 and GNU. */
const ANCHORS = new Map(
  Object.entries({ '\\A': '^', '\\z': '$', '\\Z': '$', '\\<': '\\b(?=\\w)', '\\>': '\\b(?<=\\w)' }),
);

const NO_FLAGS = 'takes no flags: to ignore case, write each letter like [Oo]';

/** For what JavaScript refuses, in words that say more than its own. */
const HINTS: [RegExp, string][] = [
  [/\(\?[a-z-]+[):]/, NO_FLAGS],
  [/\(\?[>P]/, 'has a kind of group that JavaScript lacks: write (?:…)'],
  [/[*+?}]\+/, 'has a possessive quantifier, which JavaScript lacks: leave out the last +'],
  [/[\^|(*]\*/, 'has a * with nothing to repeat: .* stands for any text'],
];

/** The pattern as `new RegExp` must get it, starting with ^. An error's message goes on from the pattern. */
export function readPattern(typed: string): string | Error {
  const [, source = typed, flags = ''] = /^\/(.+)\/([a-z]*)$/s.exec(typed) ?? [];
  if (/[^dgmsuy]/.test(flags)) return new Error(NO_FLAGS);
  // No name holds a backslash, so a double one is what YAML, JSON or a shell has left of a single one.
  const given = source.replace(/\\+/g, '\\').match(TOKEN) ?? [];
  const complaint = given.map(complaintOf).find(Boolean);
  if (complaint) return new Error(complaint);
  const tokens = given.map(translate);
  const pattern = tokens.join('');
  if (!pattern.startsWith('^')) return unanchored(pattern);
  try {
    new RegExp(pattern);
  } catch (error) {
    const hint = HINTS.find(([sign]) => sign.test(pattern))?.[1];
    return new Error(hint ?? `is a pattern that is not valid (${(error as Error).message})`);
  }
  if (tokens.at(-1) === '|') return new Error('ends in |, so it matches every topic: put no space beside a |');
  return neverMatches(tokens) ?? pattern;
}

function complaintOf(token: string): string | undefined {
  if (token.startsWith('\\Q') || ANCHORS.has(token)) return undefined;
  const unknown = token.match(/\\./gs)?.find((escape) => /\\(?![bBcdDfknrsStuvwWx])[a-zA-Z]/.test(escape));
  if (unknown) return `has ${unknown}, which JavaScript reads as a plain letter: write a class like [A-Za-z], or \\d`;
  if (!token.startsWith('[')) return undefined;
  if (/^\[:\w+:\]$/.test(token)) return `has ${token} outside a class: write [${token}]`;
  const rest = token
    .slice(1)
    .replace(/\\.|\[:(\w+):\]/gs, (all, name?: string) => (name && !POSIX_CLASSES.has(name) ? all : ''));
  if (rest.includes('[:'))
    return `has an unknown class in ${token}: choose from ${[...POSIX_CLASSES.keys()].join(', ')}`;
  if (rest.includes('&&')) return 'has && in a class, which JavaScript lacks: write it like (?![e])[a-z]';
  if (rest.includes('[')) return 'has a class inside a class: put all the characters in one pair of brackets';
  return undefined;
}

function translate(token: string): string {
  if (token.startsWith('\\Q')) return token.replace(/^\\Q|\\E$/g, '').replace(/[^\w-]/g, '\\$&');
  if (token.startsWith('{,')) return token.replace('{', '{0');
  if (!token.startsWith('[')) return ANCHORS.get(token) ?? token;
  return token
    .replace(/^(\[\^?)\](?=.)/, '$1\\]')
    .replace(/\[:(\w+):\]/g, (all, name: string) => POSIX_CLASSES.get(name) ?? all);
}

/** A glob, or a regular expression with no ^. `orders.*` could be either, so nothing is guessed. */
function unanchored(text: string): Error {
  const asRegExp = text.includes('|') ? `^(?:${text})` : `^${text}`;
  const asGlob = `^${text.replaceAll('.', '\\.').replaceAll('?', '.').replaceAll('*', '.*')}$`;
  const advice = 'is no topic name, and a pattern is a regular expression that starts with ^: write';
  if (!/^[\w.?*-]+$/.test(text) || !/[?*]/.test(text)) {
    const read = readPattern(asRegExp);
    return read instanceof Error ? read : new Error(`${advice} ${asRegExp}`);
  }
  const alsoRegExp = text.includes('.*') ? ` if you meant a glob, and otherwise ${asRegExp}` : '';
  return new Error(`${advice} ${asGlob}${alsoRegExp}`);
}

/** Finds a character that the pattern demands and no name holds. Where there may be a way round it, nothing is said. */
function neverMatches(tokens: readonly string[]): Error | undefined {
  const isOptional = (at: number): boolean => /^([?*]|\{0)/.test(tokens[at + 1] ?? '');
  if (tokens.some((token, at) => /^(\||\(\?<?!)$/.test(token) || (token === ')' && isOptional(at)))) return undefined;
  const impossible = /^(?:[^\w.^$*+?()-]|\\[^\w.-])$/s;
  const character = tokens.find((token, at) => impossible.test(token) && !isOptional(at))?.at(-1);
  if (character === undefined) return undefined;
  return new Error(
    `can match nothing, because no topic name holds "${character}": write a choice like (eu|us), and a count like {1,2}`,
  );
}

/** librdkafka's topic.blacklist: POSIX patterns between commas, which match anywhere in a name. */
export function readBlacklist(typed: string): RegExp[] | Error {
  try {
    const patterns = typed
      .split(/(?<!\\),/)
      .map((pattern) => (pattern.trim().match(TOKEN) ?? []).map(translate).join(''));
    return patterns.filter(Boolean).map((pattern) => new RegExp(pattern));
  } catch (error) {
    return new Error(`has a pattern that is not valid (${(error as Error).message})`);
  }
}
