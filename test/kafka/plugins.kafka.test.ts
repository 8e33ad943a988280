import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { run } from '../../scripts/lib/shell.mjs';
import { PINNED } from '../../scripts/native/sources.mjs';
import { scenario } from '../support/scenario.js';

test("a user's plugin, linked against a librdkafka that is not there, gets Keylane's", async () => {
  const s = await scenario();
  await s.produce(1);
  const cc = (source, ...args) =>
    run('cc', ['-shared', '-fPIC', '-xc', '-', '-xnone', ...args], { cwd: s.dir, input: source });
  writeFileSync(join(s.dir, 'seen'), '');
  cc('const char* rd_kafka_version_str(void) { return "0"; }', '-Wl,-soname,librdkafka.so.1', '-o', 'theirs.so');
  const plugin = `#include <stdio.h>
    const char* rd_kafka_version_str(void);
    int conf_init(void* conf, void** opaque, char* reason, size_t size) {
      FILE* seen = fopen("${s.dir}/seen", "w");
      fputs(rd_kafka_version_str(), seen);
      return fclose(seen);
    }`;
  cc(plugin, './theirs.so', '-o', 'plugin.so');
  rmSync(join(s.dir, 'theirs.so'));
  const worker = s.worker({ env: { KAFKA_PLUGIN_LIBRARY_PATHS: join(s.dir, 'plugin.so') } });
  await s.caughtUp(30_000);
  expect(await worker.stop()).toBe(0);
  expect(readFileSync(join(s.dir, 'seen'), 'utf8')).toBe(PINNED.libraries.librdkafka.version);
});
