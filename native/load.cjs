// Finds the binaries for this machine. It is CommonJS because node-rdkafka loads its binding through it.
const { existsSync, readFileSync } = require('node:fs');
const { join } = require('node:path');

// process.report also tells, but it takes far longer.
const MAPS = '/proc/self/maps';
const musl = existsSync(MAPS) && readFileSync(MAPS, 'latin1').includes('/ld-musl-');
const platform = `${process.platform}-${process.arch}${musl ? '-musl' : ''}`;
const folder = join(__dirname, '../binaries', platform);
const addonPath = join(folder, 'keylane.node');

function describePlatform() {
  const { header } = /** @type {{ header: { glibcVersionRuntime?: string } }} */ (process.report.getReport());
  const glibc = header.glibcVersionRuntime;
  return glibc ? `${platform} (glibc ${glibc})` : platform;
}

/** @param {string} path */
function load(path) {
  try {
    return require(path);
  } catch (error) {
    const cause = /** @type {NodeJS.ErrnoException} */ (error);
    const why = cause.code === 'MODULE_NOT_FOUND' ? 'it has no binary for that' : cause.message.split('\n')[0];
    const remedy =
      process.platform === 'win32'
        ? 'On Windows, run it in WSL or in a container'
        : 'Build it for this machine with "npx keylane build", which needs a C and a C++ compiler, make, patch and Python 3';
    throw new Error(
      `Keylane's native code does not load on ${describePlatform()} with Node ${process.version}: ${why}. ${remedy}.`,
      { cause },
    );
  }
}

module.exports = {
  folder,
  addonPath,
  loadAddon: () => load(addonPath),
  loadBinding: () => load(join(folder, `node-rdkafka-${process.versions.modules}.node`)),
};
