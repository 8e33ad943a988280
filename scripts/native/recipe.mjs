// What the binaries are made of. docs/releasing.md has the picture.
import { cpSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { root } from '../lib/shell.mjs';
import { contentOf, filesIn, make } from './compiler.mjs';
import { PINNED, sourceOf } from './sources.mjs';

/**
 * @typedef {object} Target
 * @property {string} platform As in linux-x64.
 * @property {string[]} cc
 * @property {string[]} cxx
 * @property {string[]} nodes Each one's include/node. The addon is compiled against the first, and loads in all.
 * @property {string} features Which optional headers there are, so that installing one compiles again.
 * @property {'-O0' | '-Os'} cold For code whose speed does not matter: quick to compile, or small.
 * @property {string} objects
 * @property {string} binaries
 */

const NATIVE = join(root, 'native');
const RDKAFKA = join(sourceOf('librdkafka'), 'src');
const ZSTD = join(sourceOf('zstd'), 'lib');
const COMMON = ['-c', '-fPIC', '-fvisibility=hidden', '-ffunction-sections', '-fdata-sections'];
/** No record passes through these, so they need no optimiser. */
const COLD = /mock|admin|telemetry|txnmgr|share|_conf|_cgrp|_request|oauthbearer|cJSON|pb|_cert|_aux/;

/** @param {string[]} folders */
const including = (...folders) => folders.flatMap((folder) => ['-isystem', folder]);

/** @param {Target} target */
export async function buildBinaries(target) {
  const mac = target.platform.startsWith('darwin');
  const folder = join(target.binaries, target.platform);
  const [addonObjects, wrapper, ...bindings] = await Promise.all([
    Promise.all([...compileAddon(target), ...compileZstd(target), ...compileLibrdkafka(target)]),
    compileWrapper(target),
    ...target.nodes.map((node) => compileBinding(target, node)),
  ]);

  // Node provides what is left undefined. Binding it at the load turns a missing symbol into an error there.
  const shared = (/** @type {string} */ name) =>
    mac
      ? ['-dynamiclib', '-undefined', 'dynamic_lookup', '-Wl,-dead_strip', '-install_name', `@loader_path/${name}`]
      : ['-shared', `-Wl,-soname,${name},-z,now,--gc-sections,-Bsymbolic,-rpath,$ORIGIN,--disable-new-dtags`];
  const link = async (
    /** @type {string} */ name,
    /** @type {string[]} */ args,
    /** @type {string[]} */ inputs = [],
  ) => {
    const made = await make(join(target.objects, `${name}.so`), [...target.cxx, ...shared(name), ...args], inputs);
    // By a rename, because a process may have the old file open, and pnpm shares it with other projects.
    mkdirSync(folder, { recursive: true });
    cpSync(made, join(folder, `${name}.new`));
    renameSync(join(folder, `${name}.new`), join(folder, name));
    return made;
  };

  const map = join(NATIVE, 'exports.map');
  const linux = mac ? [] : [`-Wl,--version-script,${map}`, '-ldl', '-lpthread', '-lm'];
  const addon = await link('keylane.node', [...addonObjects, ...linux], [contentOf([map])]);
  await Promise.all([
    ...bindings.map((binding, i) => link(`node-rdkafka-${abiOf(target.nodes[i])}.node`, [binding, wrapper, addon])),
    // A user's plugin asks for librdkafka by this name. It holds nothing, and leads to the addon.
    mac || link('librdkafka.so.1', [await compileForwarder(target), addon]),
  ]);
}

/** @param {string} node */
export function abiOf(node) {
  return /^#define NODE_MODULE_VERSION (\d+)/m.exec(readFileSync(join(node, 'node_version.h'), 'utf8'))?.[1];
}

/** @param {Target} target */
function compileLibrdkafka(target) {
  const sources = ['.', 'nanopb', 'opentelemetry']
    .flatMap((folder) => filesIn(join(RDKAFKA, folder), /\.c$/))
    .filter((file) => !/^(regexp|rdunittest|.*win32)/.test(basename(file)));
  const headers = contentOf([...filesIn(RDKAFKA, /\.h$/), join(RDKAFKA, '../config.h')]);
  const flags = [...COMMON, '-w', '-std=gnu11', ...including(RDKAFKA, ZSTD, target.nodes[0])];
  const optional = { rdhttp: 'WITH_CURL', oidc: 'WITH_CURL', cyrus: 'WITH_SASL_CYRUS' };
  return sources.map((file) => {
    const [, feature] = Object.entries(optional).find(([name]) => basename(file).includes(name)) ?? [];
    const level = /lz4|xxhash/.test(basename(file)) ? '-O3' : COLD.test(basename(file)) ? target.cold : '-O2';
    const text = `#include "../config.h"\n#if ${feature}\n#include "${basename(file)}"\n#endif\n`;
    const unit = feature ? written(target, `optional-${basename(file)}`, text) : file;
    return compile(target, basename(file), [...target.cc, ...flags, level, unit], [headers, contentOf([file])]);
  });
}

/** @param {Target} target */
function compileZstd(target) {
  return ['compress', 'decompress', 'common'].flatMap((folder) =>
    filesIn(join(ZSTD, folder), /\.[cS]$/).map((file) => {
      // Only levels above the default use these two, which would take a fifth of the whole build.
      const level = /zstd_(lazy|opt)/.test(file) && target.cold === '-O0' ? ['-O1', '-DZSTD_NO_INLINE'] : ['-O2'];
      const command = [...target.cc, ...COMMON, '-w', ...level, '-DXXH_NAMESPACE=ZSTD_', '-DZSTD_TRACE=0', file];
      return compile(target, `zstd-${basename(file)}`, command, [PINNED.libraries.zstd.integrity]);
    }),
  );
}

/** @param {Target} target */
function compileAddon(target) {
  const own = [...filesIn(NATIVE, /\.(c|cc|h)$/), ...filesIn(join(NATIVE, 'librdkafka'), /\.[ch]$/)];
  const inputs = [contentOf([...own, ...filesIn(RDKAFKA, /\.h$/)]), PINNED.libraries['node-addon-api'].integrity];
  const flags = [...COMMON, '-O2', '-Wall', ...including(RDKAFKA, target.nodes[0], sourceOf('node-addon-api'))];
  const napi = ['-std=c++17', '-Wextra', '-Wno-ignored-qualifiers', '-DNAPI_VERSION=8', '-DNAPI_CPP_EXCEPTIONS'];
  const unit = joined(target, 'addon.cc', filesIn(NATIVE, /\.cc$/));
  return [
    compile(target, 'addon.cc', [...target.cxx, ...flags, ...napi, unit], inputs),
    ...own
      .filter((file) => file.endsWith('.c'))
      .map((file) => compile(target, basename(file), [...target.cc, ...flags, '-std=gnu11', file], inputs)),
  ];
}

/**
 * librdkafka's C++ interface, which node-rdkafka uses.
 * @param {Target} target
 */
function compileWrapper(target) {
  const unit = joined(target, 'wrapper.cc', filesIn(join(RDKAFKA, '../src-cpp'), /\.cpp$/));
  const command = [...target.cxx, ...COMMON, '-w', '-O2', '-std=c++17', unit];
  return compile(target, 'wrapper.cc', command, [PINNED.libraries.librdkafka.integrity]);
}

/**
 * node-rdkafka uses V8's interface, so it needs a binary for each major version of Node.
 * @param {Target} target
 * @param {string} node
 */
function compileBinding(target, node) {
  const source = sourceOf('node-rdkafka');
  const unit = joined(target, 'binding.cc', filesIn(join(source, 'src'), /\.cc$/));
  const folders = including(source, sourceOf('nan'), node, RDKAFKA, join(RDKAFKA, '../src-cpp'));
  const flags = [...COMMON, '-w', '-O2', '-std=c++20', '-DBUILDING_NODE_EXTENSION', ...folders];
  const inputs = [JSON.stringify(PINNED.libraries), contentOf([join(node, 'node_version.h')])];
  return compile(target, `binding-${abiOf(node)}.cc`, [...target.cxx, ...flags, unit], inputs);
}

/**
 * The call keeps the linker from dropping the addon as unused.
 * @param {Target} target
 */
function compileForwarder(target) {
  const text = 'int rd_kafka_version(void);\nint keylane_forwarder(void) { return rd_kafka_version(); }\n';
  return compile(target, 'forwarder.c', [...target.cc, '-c', '-fPIC', written(target, 'forwarder.c', text)], []);
}

/**
 * @param {Target} target
 * @param {string} name
 * @param {string[]} command
 * @param {string[]} inputs
 */
function compile(target, name, command, inputs) {
  return make(join(target.objects, `${name}.o`), command, [target.features, ...inputs]);
}

/**
 * Most of the time for a C++ file goes to its headers, so several are compiled as one.
 * @param {Target} target
 * @param {string} name
 * @param {string[]} files
 */
function joined(target, name, files) {
  return written(target, name, files.map((file) => `#include "${file}"\n`).join(''));
}

/**
 * @param {Target} target
 * @param {string} name
 * @param {string} text
 */
function written(target, name, text) {
  mkdirSync(target.objects, { recursive: true });
  writeFileSync(join(target.objects, name), text);
  return join(target.objects, name);
}
