import { defineConfig } from 'vitest/config';

const onKafka = { globalSetup: 'test/support/global-setup.ts', hookTimeout: 120_000 };

export default defineConfig({
  test: {
    // Most of an integration test is waiting, so more files run than there may be cores.
    maxWorkers: 3,
    projects: [
      { test: { name: 'unit', include: ['test/unit/**/*.test.ts'], testTimeout: 120_000 } },
      {
        test: {
          ...onKafka,
          name: 'integration',
          include: ['test/integration/**/*.test.ts'],
          testTimeout: 240_000,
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
          // An install compiles librdkafka, from a git URL twice.
          hookTimeout: 3_600_000,
          testTimeout: 1_800_000,
          sequence: { groupOrder: 3 },
        },
      },
    ],
  },
});
