import type * as OnCall from '../oncall/index.js';
import { finishOutput } from '../protocol/output-main.js';
import { boundExit } from './bound-exit.js';

/** npx passes on a Ctrl-C that the terminal has sent us too. */
const SAME_INTERRUPT_MS = 500;
const INTERRUPTED = 130;

export type Commands = typeof OnCall;

export interface Needs {
  json?: boolean;
  handler?: boolean;
  /** It has something to put in order at Ctrl-C. A second one ends it all the same. */
  windsDown?: boolean;
}

/** Gives a command its output and its exit. It loads the native code, which help has no need of. */
export async function runCommand(
  { json = false, windsDown = false }: Needs,
  run: (commands: Commands, out: OnCall.Output) => Promise<number>,
): Promise<void> {
  // A reader has had enough, as head does, or the terminal has closed. What changes something goes on to its end.
  for (const stream of [process.stdout, process.stderr]) {
    stream.on('error', ({ code }: NodeJS.ErrnoException) => {
      if (!windsDown) process.exit(code === 'EPIPE' ? 0 : 1);
    });
  }
  await boundExit();
  const commands = await import('../oncall/index.js');
  const status = await run(commands, new commands.Output(json));
  await finishOutput(Infinity);
  // A handler's module may have left something running.
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))));
  process.exit(status);
}

export function runOnCluster(
  needs: Needs,
  run: (commands: Commands, session: OnCall.Session) => Promise<number>,
): Promise<void> {
  return runCommand(needs, (commands, out) => {
    const { env } = process;
    const settings = commands.commandSettings(env, needs.handler === true);
    const interruption = new AbortController();
    let interruptedAtMs = 0;
    for (const name of needs.windsDown ? ['SIGINT', 'SIGTERM', 'SIGHUP'] : []) {
      process.on(name, () => {
        if (interruption.signal.aborted && performance.now() - interruptedAtMs > SAME_INTERRUPT_MS)
          process.exit(INTERRUPTED);
        interruptedAtMs ||= performance.now();
        interruption.abort(new Error('interrupted'));
      });
    }
    return commands.withSession({ env, settings, out, signal: interruption.signal }, (session) =>
      run(commands, session),
    );
  });
}
