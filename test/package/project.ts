import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { inject } from 'vitest';
import { root, run } from '../../scripts/lib/shell.mjs';

/** A user's shell: nothing that `npm run` or vitest added, so the clone's tools and settings cannot help the install. */
export function userEnv(more = {}) {
  const kept = Object.entries(process.env).filter(
    ([name]) => !/^(npm_(?!config_(registry|cache|userconfig)$)|KAFKA_|KEYLANE_|VITEST|NODE_ENV|NODE_PATH)/.test(name),
  );
  const path = process.env.PATH.split(delimiter).filter((folder) => !folder.includes('node_modules'));
  const nodeDir = resolve(process.execPath, '../..');
  // A build needs them, and so does the clone's bcrypt.
  const headers = existsSync(join(nodeDir, 'include/node/node_api.h')) ? { npm_config_nodedir: nodeDir } : {};
  return {
    ...Object.fromEntries(kept),
    ...headers,
    PATH: path.join(delimiter),
    ...more,
  };
}

/** Runs a line as a user would type it. */
export function shell(cwd, line, env) {
  return new Promise((done) =>
    execFile('/bin/sh', ['-c', line], { cwd, env: userEnv(env), maxBuffer: 2 ** 28 }, (error, stdout, stderr) =>
      done({ status: error ? (error.code ?? error.signal) : 0, stdout, output: `${stdout}${stderr}`.slice(-6000) }),
    ),
  );
}

export async function succeed(cwd, line, env) {
  const { status, stdout, output } = await shell(cwd, line, env);
  if (status !== 0) throw new Error(`${line} ended with ${status}:\n${output}`);
  return stdout;
}

/** What to give `npm install`, for each way in which the package travels. Both hold uncommitted changes too. */
export const SOURCES = {
  'a tarball': () => inject('tarball'),

  async 'a git URL'(dir) {
    const repository = join(dir, 'repository');
    const files = run('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']).split('\0');
    for (const file of files.filter((each) => each && existsSync(join(root, each)))) {
      cpSync(join(root, file), join(repository, file));
    }
    const git = 'git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false';
    await succeed(repository, `git init -q && git add . && ${git} commit -q --no-verify -m package`);
    return `git+${pathToFileURL(repository)}`;
  },
};

export function writeFiles(dir, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
}
