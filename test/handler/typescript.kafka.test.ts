import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scenario, until } from '../support/scenario.js';
import { project } from '../support/service.js';

const FILES = {
  'app/tsconfig.base.json': '{ "compilerOptions": { "experimentalDecorators": true, "emitDecoratorMetadata": true } }',
  'app/src/lib/stock.ts': `export class Stock { count = 3; }
    export interface Shape { sides: number }
    export const Marked = (): any => () => undefined;`,
  'app/src/orders.ts': `import { Marked, Stock, type Shape } from '@lib/stock.js';
    @Marked()
    export class Orders {
      @Marked() name!: string;
      readonly count = this.stock.count;
      constructor(private readonly stock: Stock, @Marked() shape?: Shape) {}
      fail(): never { throw new Error('first try'); }
    }`,
  'app/src/handler.ts': `import 'reflect-metadata';
    import { Stock } from '@lib/stock.js';
    import { Orders } from './orders.js';
    export default (_: unknown, { log, attempt }: any) => {
      const orders = new Orders(new Stock());
      if (attempt === 1) orders.fail();
      const types = [...Reflect.getMetadata('design:paramtypes', Orders), Reflect.getMetadata('design:type', orders, 'name')];
      log.info({ event: 'seen', same: types[0] === Stock, types: types.map(({ name }) => name), fields: Object.keys(orders) });
    };`,
};

test.each(['module', 'commonjs'])(
  "decorator metadata and paths follow the handler's tsconfig.json, from another folder (%s)",
  async (type) => {
    const s = await scenario();
    await s.produce(1);
    const tsconfig = `\uFEFF{
      // As people write it.
      "extends": "./tsconfig.base.json",
      "compilerOptions": { "target": "ES2021", "paths": { "@lib/*": ["./src/lib/*"] }, },
    }`;
    project(s.dir, { ...FILES, 'app/package.json': { type }, 'app/tsconfig.json': tsconfig }, ['reflect-metadata']);
    const env = { KEYLANE_HANDLER: join(s.dir, 'app/src/handler.ts'), KEYLANE_RETRY_BACKOFF: '1ms' };
    const worker = s.worker({ cwd: '/', env });
    await until(
      'the record',
      () => worker.events('seen').length + worker.events('record-failed').length > 1 || worker.status,
    );
    expect(worker.events('seen')).toMatchObject([
      { same: true, types: ['Stock', 'Object', 'String'], fields: ['stock', 'count'] },
    ]);
    expect(worker.events('record-failed')[0].error.stack.split('\n')[1]).toContain('orders.ts:7');
  },
);

/** What the handler of a project says in its first call. */
async function saidBy(files, handler) {
  const s = await scenario();
  await s.produce(1);
  project(s.dir, files, ['reflect-metadata']);
  const worker = s.worker({ cwd: s.dir, env: { KEYLANE_HANDLER: handler } });
  await until('the record', () => worker.events('said').length || worker.status);
  return worker.events('said')[0]?.said;
}
const saying = (said) => `export default (_: unknown, { log }: any) => log.info({ event: 'said', said: ${said} }, '');`;
const DECORATORS = { experimentalDecorators: true, emitDecoratorMetadata: true };

test.each(['module', 'commonjs'])(
  'a decorated signature may name types that do not exist when it runs (%s)',
  async (type) => {
    const files = {
      'package.json': { type },
      'tsconfig.json': { compilerOptions: { ...DECORATORS, jsx: 'react', jsxFactory: 'h' } },
      'types.ts': `export default class Clock {}
      export class Stock {}
      export interface Order { id: string }
      export const h = (tag: string) => tag;
      export const Marked = (): any => () => undefined;`,
      'cycle.ts': `import { Marked } from './types.js';
      import { Orders } from './handler.js';
      export class Line { @Marked() orders?: Orders }`,
      'plain.tsx': `// @ts-nocheck
      import { h } from './types.js';
      export const plain = <p />;`,
      'handler.tsx': `import 'reflect-metadata';
      import Clock, { h, Marked, Order, Stock as Goods } from './types.js';
      import * as all from './types.js';
      import { SQSEvent } from 'only-types';
      import { Line } from './cycle.js';
      import { plain } from './plain.js';
      @Marked()
      export class Orders {
        constructor(a: Order, b: SQSEvent, c: Goods, d: all.Stock, e: Clock, f: Line, g: Later) {}
      }
      class Later {}
      ${saying("[<b />, plain, ...Reflect.getMetadata('design:paramtypes', Orders).map(({ name }: any) => name)]")}`,
    };
    const types = ['Object', 'Object', 'Stock', 'Stock', 'Clock', 'Line', 'Object'];
    expect(await saidBy(files, 'handler.tsx')).toEqual(['b', 'p', ...types]);
  },
);

test.each([
  ['root', { paths: { '@lib/*': ['./root/*'] } }, { strict: true }],
  ['root', { paths: { '@lib/*': ['./root/*'] } }, { paths: { '@app/*': ['./*'] } }],
  ['app', { strict: true }, { paths: { '@lib/*': ['./own/*'] } }],
])("in a monorepo, the %s's aliases apply", async (which, root, app) => {
  const files = {
    'tsconfig.json': { compilerOptions: root },
    'root/name.ts': "export const name = 'root';",
    'app/tsconfig.json': { compilerOptions: app },
    'app/own/name.ts': "export const name = 'app';",
    'app/handler.ts': `import { name } from '@lib/name'; ${saying('name')}`,
  };
  expect(await saidBy(files, 'app/handler.ts')).toBe(which);
});
