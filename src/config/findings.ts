import { SPELL, type Spell, type Spelling } from '../protocol/spelling.js';

/** A key in PEM, or the login in a URL or a connection string. */
const HOLDS_SECRET = /-----BEGIN|\S@|[?;&]\w+=|(key|password|secret|token)=/is;
const SECRET_NAME = /pass|secret|token|[._]pem|jaas|oauthbearer[._]config|credential/i;

/** Takes a name in any spelling. */
export const isSecret = (name: string): boolean => SECRET_NAME.test(name) && !/[._](file|url)\W*$/i.test(name);

/** What was wrong with the settings, and what was merely odd. */
export class Findings {
  readonly problems: string[] = [];
  readonly warnings: string[] = [];
  readonly spelling: Spelling;
  readonly spell: Spell;

  constructor(spelling: Spelling) {
    this.spelling = spelling;
    this.spell = SPELL[spelling];
  }

  /** `complaint` goes on from the setting, as it is spelt, and its value: "is not a number". */
  reject(name: string, value: string, complaint: string): void {
    const hidden = isSecret(name) || HOLDS_SECRET.test(value);
    this.problems.push(`${name}=${hidden ? '***' : value} ${complaint}`);
  }
}
