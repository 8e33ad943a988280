/** The commands for whoever is on call. docs/reference/commands.md describes them. */
export { check } from './check.js';
export { listDeadLetters } from './dead-letters.js';
export { showGroup } from './group.js';
export { Output } from './output.js';
export { setPaused } from './pause.js';
export { peek } from './peek.js';
export { replay } from './replay.js';
export { seek } from './seek.js';
export { commandSettings, withSession, type Session } from './session.js';
export { skip } from './skip.js';
