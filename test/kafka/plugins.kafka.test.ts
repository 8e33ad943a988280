import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { run } from '../../scripts/lib/shell.mjs';
import { PINNED } from '../../scripts/native/sources.mjs';
import { scenario } from '../support/scenario.js';

/** Links it against a librdkafka that is then removed. */
function compiled(s, plugin) {
  const cc = (source, ...args) =>
    run('cc', ['-shared', '-fPIC', '-xc', '-', '-xnone', ...args], { cwd: s.dir, input: source });
  cc('const char* rd_kafka_version_str(void) { return "0"; }', '-Wl,-soname,librdkafka.so.1', '-o', 'theirs.so');
  cc(plugin, '-Wl,--no-as-needed', './theirs.so', '-o', 'plugin.so');
  rmSync(join(s.dir, 'theirs.so'));
  return join(s.dir, 'plugin.so');
}

test("a user's plugin, linked against a librdkafka that is not there, gets Keylane's", async () => {
  const s = await scenario();
  await s.produce(1);
  writeFileSync(join(s.dir, 'seen'), '');
  const plugin = `#include <stdio.h>
    const char* rd_kafka_version_str(void);
    int conf_init(void* conf, void** opaque, char* reason, size_t size) {
      FILE* seen = fopen("${s.dir}/seen", "w");
      fputs(rd_kafka_version_str(), seen);
      return fclose(seen);
    }`;
  const worker = s.worker({ env: { KAFKA_PLUGIN_LIBRARY_PATHS: compiled(s, plugin) } });
  await s.caughtUp(30_000);
  expect(await worker.stop()).toBe(0);
  expect(readFileSync(join(s.dir, 'seen'), 'utf8')).toBe(PINNED.libraries.librdkafka.version);
});

test('a plugin that watches each record is shown each, and the handler gets the headers that it adds', async () => {
  const s = await scenario();
  const headers = [{ key: 'trace', value: Buffer.from('a'.repeat(200)) }];
  await s.produce(3, { make: (i) => ({ key: `k${i}`, value: `v${i}`, headers: i === 1 ? headers : [] }) });
  const plugin = `#include <stdio.h>
    struct message { int err; void* topic; int partition; char* value; size_t length; };
    int rd_kafka_interceptor_add_on_consume(void*, const char*, void*, void*);
    int rd_kafka_conf_interceptor_add_on_new(void*, const char*, void*, void*);
    int rd_kafka_message_headers(struct message*, void**);
    int rd_kafka_header_add(void*, const char*, long, const void*, long);
    static int on_consume(void* client, struct message* message, void* opaque) {
      void* headers;
      if (!rd_kafka_message_headers(message, &headers)) rd_kafka_header_add(headers, "seen", -1, NULL, 0);
      FILE* seen = fopen("${s.dir}/seen", "a");
      fprintf(seen, "%.*s;", (int)message->length, message->value);
      return fclose(seen);
    }
    static int on_new(void* client, void* conf, void* opaque, char* reason, size_t size) {
      rd_kafka_interceptor_add_on_consume(client, "watch", on_consume, NULL);
      return 0;
    }
    int conf_init(void* conf, void** opaque, char* reason, size_t size) {
      return rd_kafka_conf_interceptor_add_on_new(conf, "watch", on_new, NULL);
    }`;
  s.worker({
    env: { KAFKA_PLUGIN_LIBRARY_PATHS: compiled(s, plugin) },
    handle: (record, _, { note }) =>
      note([record.offset, record.text(), record.headers.map(({ key }) => [key, record.headerText(key)])]),
  });
  await s.caughtUp(30_000);
  expect(readFileSync(join(s.dir, 'seen'), 'utf8')).toBe('v0;v1;v2;');
  expect(s.notes().sort()).toEqual([
    [0, 'v0', []],
    [
      1,
      'v1',
      [
        ['trace', 'a'.repeat(200)],
        ['seen', null],
      ],
    ],
    [2, 'v2', []],
  ]);
});
