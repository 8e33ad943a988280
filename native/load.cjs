// Finds the binaries for this machine. It is CommonJS because node-rdkafka loads its binding through it.
const { join } = require('node:path');

const platform = `${process.platform}-${process.arch}`;
const folder = join(__dirname, '../binaries', platform);
const addonPath = join(folder, 'keylane.node');

function describePlatform() {
  if (process.platform !== 'linux') return platform;
  const glibc = process.report.getReport().header.glibcVersionRuntime;
  return `${platform} (${glibc ? `glibc ${glibc}` : 'musl'})`;
}

function load(path) {
  try {
    return require(path);
  } catch (cause) {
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
  addonPath,
  loadAddon: () => load(addonPath),
  loadBinding: () => load(join(folder, `node-rdkafka-${process.versions.modules}.node`)),
};
