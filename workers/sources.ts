import { Session } from 'node:inspector';
import { createRequire } from 'node:module';
import { isAbsolute, sep } from 'node:path';
import { fileURLToPath } from 'node:url';

/** Notes the files that this thread loads from now on. The function that it returns ends that, and lists the user's own. */
export function noteSources(): () => string[] {
  const session = new Session();
  const names = new Set<string>();
  const { cache } = createRequire(import.meta.url);
  const note = ({ params }: { params: { url: string } }): void => void names.add(params.url);
  session.connect();
  // It begins by reporting all that is loaded already.
  session.post('Debugger.enable');
  const before = new Set(Object.keys(cache));
  session.on('Debugger.scriptParsed', note).on('Debugger.scriptFailedToParse', note);
  return () => {
    session.disconnect();
    // JSON files are no scripts.
    const required = Object.keys(cache).filter((name) => !before.has(name));
    const paths = [...names, ...required].map((name) => (name.startsWith('file:') ? fileURLToPath(name) : name));
    return [...new Set(paths)].filter((path) => isAbsolute(path) && !path.split(sep).includes('node_modules'));
  };
}
