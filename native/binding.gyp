{
  "variables": {
    "rdkafka%": "<!(node -p \"path.dirname(require.resolve('node-rdkafka/package.json'))\")",
    "sanitize%": ""
  },
  "targets": [
    {
      "target_name": "keylane",
      "sources": [
        "addon.cc",
        "blocking-calls.cc",
        "client.cc",
        "convert.cc",
        "drain.cc",
        "group.cc",
        "internals.c",
        "metadata.cc",
        "partitions.cc",
        "plugin.cc",
        "poll.cc",
        "produce.cc",
        "record-store.cc",
        "requests.cc"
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
