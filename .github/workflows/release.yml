# Builds the package for Linux and macOS. It has never been run: see docs/maintaining/releasing.md.
name: release
on:
  push:
    tags: ['v*']
  workflow_dispatch:
permissions:
  contents: read

jobs:
  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: npm run package
      - name: Run the demo from the package
        working-directory: ${{ runner.temp }}
        run: npm install --prefix . --ignore-scripts "$GITHUB_WORKSPACE"/keylane-*.tgz && npx --no keylane demo
      - uses: actions/upload-artifact@v4
        with:
          name: macos-binaries
          path: build/package/binaries

  package:
    needs: macos
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --yes libcurl4-openssl-dev libsasl2-dev
      - uses: actions/download-artifact@v4
        with:
          name: macos-binaries
          path: ${{ runner.temp }}/macos
      - run: npm run package -- --binaries "$RUNNER_TEMP/macos"
      - name: Run the demo from the package
        working-directory: ${{ runner.temp }}
        run: npm install --prefix . --ignore-scripts "$GITHUB_WORKSPACE"/keylane-*.tgz && npx --no keylane demo
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: keylane-*.tgz
      - if: github.ref_type == 'tag'
        run: gh release create "$GITHUB_REF_NAME" keylane-*.tgz --draft
        env:
          GH_TOKEN: ${{ github.token }}
