/** An escape or a class in brackets, inside which nothing separates, or else one character. */
const PIECE = /\\+[^\\]|\[(?:\[:\w+:\]|\\+[^\\]|[^\]\\])*\]|./gs;
const QUOTES_AT_THE_ENDS = /^[\s"'“”‘’]+|[\s"'“”‘’]+$/g;

/**
 * The entries of a list of names, addresses or patterns, each once. It may be written as JSON or YAML, or with commas,
 * semicolons or line ends in between. Spaces separate only in a list that has no comma or semicolon to do so.
 */
export function splitList(typed: string): string[] {
  const text = withoutMarkup(typed);
  const spaced = splitAt(/[,;]/, text).length === 1;
  const entries = splitAt(spaced ? /\s/ : /[,;\r\n]/, text).map((entry) => entry.replace(QUOTES_AT_THE_ENDS, ''));
  return [...new Set(entries.filter(Boolean))];
}

function withoutMarkup(typed: string): string {
  const text = typed
    .replace(/(^|\s)#.*/g, '')
    .replace(/\\+(?=["'])/g, '')
    .trim();
  if (/^-\s/.test(text)) return text.replace(/(?<=^|\s)-(?=\s)/g, '');
  // Not the brackets of [::1]:9092,[::2], where the first closes before another opens.
  return /^\[(?![^[\]]*\].).*\]$/s.test(text) ? text.slice(1, -1) : text;
}

/** Nothing separates inside a pattern's groups and braces, as in {1,3}. */
function splitAt(separator: RegExp, text: string): string[] {
  const entries = [''];
  let depth = 0;
  for (const piece of text.match(PIECE) ?? []) {
    if (piece === '(' || piece === '{') depth++;
    if ((piece === ')' || piece === '}') && depth > 0) depth--;
    if (depth === 0 && piece.length === 1 && separator.test(piece)) entries.push('');
    else entries[entries.length - 1] += piece;
  }
  return entries;
}
