{
  "variables": {
    "rdkafka%": "<!(node -p \"path.dirname(require.resolve('node-rdkafka/package.json'))\")",
    "sanitize%": ""
  },
  "targets": [
    {
      "target_name": "keylane",
      "sources": [
        "native/addon.cc",
        "native/blocking-calls.cc",
        "native/client.cc",
        "native/convert.cc",
        "native/dequeue.cc",
        "native/group.cc",
        "native/internals.c",
        "native/lane-hash.c",
        "native/metadata.cc",
        "native/partitions.cc",
        "native/plugin.cc",
        "native/poll.cc",
        "native/produce.cc",
        "native/record-store.cc",
        "native/requests.cc",
        "native/second-reader.cc"
      ],
      "include_dirs": [
        "<!(node -p \"path.dirname(require.resolve('node-addon-api'))\")",
        "<(rdkafka)/build/deps/include",
        "<(rdkafka)/deps/librdkafka/src"
      ],
      "defines": ["NAPI_VERSION=8", "NAPI_CPP_EXCEPTIONS"],
      "cflags!": ["-fno-exceptions"],
      "cflags_cc!": ["-fno-exceptions"],
      "cflags_c": ["-Wno-extra"],
      "cflags_cc": ["-Wall", "-Wextra", "-Wno-ignored-qualifiers"],
      "xcode_settings": { "GCC_ENABLE_CPP_EXCEPTIONS": "YES" },
      # No rpath: node-rdkafka is loaded first, so both bindings share one librdkafka wherever the tree is moved.
      "libraries": ["-L'<(rdkafka)/build/deps'", "-lrdkafka"],
      "conditions": [
        [
          "sanitize!=''",
          { "cflags": ["-g", "-fsanitize=<(sanitize)", "-fno-omit-frame-pointer"], "ldflags": ["-fsanitize=<(sanitize)"] }
        ]
      ]
    }
  ]
}
