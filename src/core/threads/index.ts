/** Both sides of a thread's call table: what the main thread has sent, and what the thread starts. */
export { Precedence } from './precedence.js';
export { Runner, type RunnerHost } from './runner.js';
export { SharedThread, slotsOf, ThreadQueue, ticketsFor } from './thread-queue.js';
