import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFailed, onTestFinished } from 'vitest';
import { scenario, until } from '../support/scenario.js';
import { userEnv, writeFiles } from './project.js';

const HANDLER = `
import { defineHandler, PermanentError } from 'keylane';
import { Size, type Order } from './order.js';

export default defineHandler({
  setup: () => ({ largest: Size.Large }),
  handle(record, { state, log }) {
    const order = record.json<Order>();
    if (order.items > state.largest) throw new PermanentError('too large');
    log.info({ event: 'handled', items: order.items }, 'Handled');
  },
});
`;
// An enum needs a compiler: stripping the types is not enough.
const ORDER = 'export enum Size { Large = 2 }\nexport interface Order { items: number }\n';

export const PROJECT = { 'package.json': { private: true }, 'handler.ts': HANDLER, 'order.ts': ORDER };

/** That handler, behind a module that does not load unless its decorator metadata is right. */
export const decorated = (type) => ({
  [`${type}/package.json`]: { type },
  [`${type}/tsconfig.json`]: { compilerOptions: { experimentalDecorators: true, emitDecoratorMetadata: true } },
  [`${type}/stock.ts`]: `export class Stock {}
    export interface Shape {}
    Object.assign(Reflect, { metadata: (_: string, types: unknown) => (target: any) => void (target.types = types) });`,
  [`${type}/handler.ts`]: `import { deepStrictEqual } from 'node:assert';
    import { Shape, Stock } from './stock.js';
    import { SQSEvent } from 'only-types';
    @((target: any) => target)
    class Orders { constructor(a: Stock, b: Shape, c: SQSEvent) {} }
    deepStrictEqual((Orders as any).types.map(({ name }: any) => name), ['Stock', 'Object', 'Object']);
    export { default } from '../handler.js';`,
});

/** Two orders are handled, and the third goes to the dead-letter topic at its first attempt. */
export async function expectWork(project, line, handler, more = {}) {
  const s = await scenario();
  const deadLetters = await s.createTopic(`${s.topic}-dead`);
  await s.produce(3, { keys: 1, make: (i) => ({ value: JSON.stringify({ items: i + 1 }) }) });
  const settings = {
    KAFKA_BOOTSTRAP_SERVERS: s.servers,
    KAFKA_GROUP_ID: s.group,
    KEYLANE_TOPICS: s.topic,
    KEYLANE_HANDLER: handler,
    KEYLANE_DEAD_LETTER_TOPIC: deadLetters,
    KEYLANE_HTTP_ADDRESS: 'off',
  };
  const fromFile = line.includes('--env-file');
  const lines = Object.entries(settings).map((pair) => `${pair.join('=')}\n`);
  if (fromFile) writeFiles(project, { '.env': lines.join('') });
  // In a process group, which is signalled as a terminal does it.
  const env = userEnv({ ...(!fromFile && settings), ...more });
  const child = spawn('/bin/sh', ['-c', `exec ${line}`], { cwd: project, env, detached: true });
  let output = '';
  let ended = false;
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const closed = once(child, 'close').then(() => (ended = true));
  onTestFailed(() => console.log(output));
  onTestFinished(() => void (ended || process.kill(-child.pid, 'SIGKILL')));

  await until('the commit', async () => ended || (await s.committed())[0] === 3);
  expect(ended).toBe(false);
  process.kill(-child.pid, 'SIGINT');
  await closed;
  const logs = output.match(/^\{"level".*$/gm).map((text) => JSON.parse(text));
  const events = (event) => logs.filter((log) => log.event === event);
  expect(events('handled').map(({ items }) => items)).toEqual([1, 2]);
  expect(events('dead-lettered')).toMatchObject([{ offset: 2, attempts: 1 }]);
  expect(events('stopped')).toMatchObject([{ status: 0 }]);
}
