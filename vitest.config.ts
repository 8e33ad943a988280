import { defineConfig } from 'vitest/config';

const ON_KAFKA = 'test/**/*.kafka.test.ts';
/** They need no broker, but run the compiler or other processes. */
const ON_TOOLS = [
  'test/docs/*.test.ts',
  'test/structure.test.ts',
  'test/entries.test.ts',
  'test/testing/*.test.ts',
  'test/config/env-file.test.ts',
];
/** They run once more, with the handler on the caller's thread. */
const ALSO_EMBEDDED = [
  'test/core/group/{hooks,restarts}.kafka.test.ts',
  'test/core/fetch/{delay,filter}.kafka.test.ts',
  'test/core/rates/priority.kafka.test.ts',
  'test/core/park/parking.kafka.test.ts',
  'test/core/runs/runs.kafka.test.ts',
  'test/core/failure/{retries,outages}.kafka.test.ts',
  'test/core/schedule/batches.kafka.test.ts',
];
const onKafka = { globalSetup: 'test/support/global-setup.ts', hookTimeout: 240_000 };
/** Their workers reach only loopback, and loading a proxy's certificates is a tenth of each one's start. */
const env = { NODE_EXTRA_CA_CERTS: '' };

export default defineConfig({
  test: {
    // Most of a test on Kafka is waiting, so more files run than there may be cores. With many more, a member on two
    // cores can stand still for half of its 6 s session. The projects of `npm test` share these workers in the order
    // of their names, so those that only compute fill the end.
    maxWorkers: 5,
    projects: [
      {
        test: {
          name: 'unit',
          // Loading the modules anew for each file would take a quarter of the time.
          isolate: false,
          include: ['test/**/*.test.ts'],
          exclude: [ON_KAFKA, ...ON_TOOLS, 'test/{soak,package}/**'],
          testTimeout: 600_000,
        },
      },
      { test: { name: 'tools', include: ON_TOOLS, exclude: [ON_KAFKA], testTimeout: 600_000 } },
      {
        test: {
          ...onKafka,
          name: 'kafka',
          env,
          include: [ON_KAFKA],
          testTimeout: 600_000,
        },
      },
      {
        test: {
          ...onKafka,
          name: 'embedded',
          env,
          include: ALSO_EMBEDDED,
          provide: { embedded: true, protocols: ['cooperative'] },
          testTimeout: 600_000,
        },
      },
      {
        test: {
          ...onKafka,
          // Also with each protocol, and where it matters little which thread runs the handler.
          name: 'soak-embedded',
          include: [...ALSO_EMBEDDED, 'test/core/{group,park}/*.kafka.test.ts', 'test/oncall/steering.kafka.test.ts'],
          provide: { embedded: true, long: true },
          testTimeout: 600_000,
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          ...onKafka,
          name: 'soak-long',
          include: [ON_KAFKA],
          provide: { long: true },
          testTimeout: 600_000,
          sequence: { groupOrder: 1 },
        },
      },
      {
        test: {
          ...onKafka,
          name: 'soak',
          include: ['test/soak/**/*.test.ts'],
          testTimeout: 3_600_000,
          fileParallelism: false,
          sequence: { groupOrder: 2 },
        },
      },
      {
        test: {
          ...onKafka,
          name: 'package',
          include: ['test/package/**/*.test.ts'],
          globalSetup: [onKafka.globalSetup, 'test/package/global-setup.ts'],
          // An install from a git URL compiles.
          hookTimeout: 3_600_000,
          testTimeout: 1_800_000,
          sequence: { groupOrder: 3 },
        },
      },
    ],
  },
});
