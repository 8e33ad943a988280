import { watchFile, type Stats } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Logger } from 'pino';
import { errorFields } from '../observe/event-log.js';
import type { Member } from '../runtime/member.js';

/** An editor saves in several steps. */
const QUIET_MS = 40;
/** Files are polled. Events get lost when a folder is replaced, and on a container's mounts. */
const POLL_MS = 100;
/** A file that could not be found or compiled was never loaded, and is named only by the error. */
const PATH_IN_ERROR = /\/[^\s:'"()]+\.[cm]?[jt]sx?\b/g;

/** Reloads a member's handler when one of the files that it has loaded changes. */
export class Reloader {
  readonly #log: Logger;
  readonly #files = new Set<string>();
  readonly #folders = new Set<string>();
  readonly #changed = new Set<string>();
  #member: Member | undefined;
  #timer: NodeJS.Timeout | undefined;
  #reloading = false;
  /** The last reload failed, so a file that is not known yet may fix it. */
  #broken = false;

  constructor(log: Logger) {
    this.#log = log;
  }

  readonly add = (paths: readonly string[]): void => {
    for (const path of paths) {
      watchOnce(this.#files, path, () => this.#noteChange(path));
      this.#watchFolder(dirname(path));
    }
  };

  start(member: Member): void {
    if (member.ending) return;
    this.#member = member;
    this.#log.info({ event: 'watching', files: this.#files.size }, "Watching the handler's files");
    void this.#reload();
  }

  /** What is missing may turn up in it, or in a new folder inside. */
  #watchFolder(folder: string): void {
    watchOnce(this.#folders, folder, () => {
      if (!this.#broken) return;
      this.#noteChange(folder);
      void this.#watchInside(folder);
    });
  }

  async #watchInside(folder: string): Promise<void> {
    const entries = await readdir(folder, { withFileTypes: true }).catch(() => []);
    for (const entry of entries) {
      if (entry.isDirectory() && !/^(\.|node_modules$)/.test(entry.name)) this.#watchFolder(join(folder, entry.name));
    }
  }

  #noteChange(path: string): void {
    this.#changed.add(path);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => void this.#reload(), QUIET_MS);
  }

  async #reload(): Promise<void> {
    const member = this.#member;
    if (!member || this.#reloading) return;
    this.#reloading = true;
    while (this.#changed.size > 0 && !member.ending) {
      const files = [...this.#changed];
      this.#changed.clear();
      const beganAtMs = performance.now();
      const failure = await member.reload();
      this.#broken = failure !== undefined;
      if (failure) {
        this.add(failure.message.match(PATH_IN_ERROR)?.filter((path) => !path.includes('/node_modules/')) ?? []);
        const message = `The last good handler keeps running, because ${failure.message}`;
        this.#log.error({ event: 'reload-failed', files, ...errorFields(failure) }, message);
      } else {
        const durationMs = Math.round(performance.now() - beganAtMs);
        this.#log.info({ event: 'reloaded', files, durationMs }, 'The handler is reloaded');
      }
    }
    this.#reloading = false;
    member.standBy();
  }
}

function watchOnce(watched: Set<string>, path: string, changed: () => void): void {
  if (watched.has(path)) return;
  watched.add(path);
  // One that is missing is reported once, as it was before.
  watchFile(path, { interval: POLL_MS }, (now: Stats, before: Stats) => (now.ino || before.ino) && changed());
}
