# The native build: docs/maintaining/releasing.md has the picture. `npm run setup` runs it, and puts what it makes in binaries/.
# The installed package has this file in dist/, because package managers compile one that they find at the top.
{
  'variables': {
    # Downloads and patches what native/sources.json pins, unless that is done.
    'fetched': '<!(node -e "import(\'./scripts/native/sources.mjs\').then((sources) => sources.fetchLibraries())")',
    'pinned': '.cache/sources',
    'rdkafka': '.cache/sources/librdkafka/src',
    'zstd': '.cache/sources/zstd/lib',
    'rdkafka_sources': ['<!@(find .cache/sources/librdkafka/src -name "*.c" | sort)'],

    # No record passes through these files, so they need no optimiser.
    'cold': 'mock|admin|telemetry|txnmgr|share|_conf|_cgrp|_request|oauthbearer|cJSON|pb|_cert|_aux',
    # 1 makes such code small, where 0 makes it quick to compile.
    'for_release%': 0,
    # OIDC and Kerberos are built where their headers are.
    'with_curl%': '<!(${CC:-cc} -E -include curl/curl.h -xc /dev/null >/dev/null 2>&1 && echo 1 || echo 0)',
    'with_sasl%': '<!(${CC:-cc} -E -include sasl/sasl.h -xc /dev/null >/dev/null 2>&1 && echo 1 || echo 0)',
    # A keylane.node that is built already. A release links the binding of each Node to the same one.
    'built_addon%': '',
  },

  'target_defaults': {
    'variables': {'flags': ['-fvisibility=hidden', '-ffunction-sections', '-fdata-sections']},
    'include_dirs': ['<(rdkafka)', '<(zstd)'],
    'cflags!': ['-Wall', '-Wextra', '-fno-omit-frame-pointer'],
    'cflags_cc!': ['-fno-exceptions', '-fno-rtti'],

    # These are applied last, so they win over Node's common.gypi. Each target gives its compiler's options as `flags`.
    'target_conditions': [
      ['OS=="mac"', {
        'xcode_settings': {
          'OTHER_CFLAGS': ['>@(flags)'],
          'GCC_ENABLE_CPP_EXCEPTIONS': 'YES',
          'GCC_ENABLE_CPP_RTTI': 'YES',
          'GCC_GENERATE_DEBUGGING_SYMBOLS': 'NO',
          'DEAD_CODE_STRIPPING': 'YES',
          'LD_RUNPATH_SEARCH_PATHS': ['@loader_path'],
          # Node provides what is left undefined. -all_load is what gyp does by itself on Linux.
          'OTHER_LDFLAGS': ['-undefined dynamic_lookup', '-Wl,-all_load'],
        },
      }, {
        'cflags': ['-fPIC'],
        'cflags_c': ['>@(flags)'],
        'cflags_cc': ['>@(flags)'],
        # `-z now` turns a symbol that Node lacks into an error at the load.
        'ldflags': ['-Wl,-z,now,--gc-sections,-Bsymbolic,--disable-new-dtags', '-Wl,-rpath,\\$$ORIGIN'],
      }],
    ],

    'conditions': [
      ['with_curl==1', {'defines': ['WITH_CURL', 'WITH_OAUTHBEARER_OIDC']}, {'sources/': [['exclude', 'rdhttp|_oidc']]}],
      ['with_sasl==1', {'defines': ['WITH_SASL_CYRUS']}, {'sources/': [['exclude', '_cyrus']]}],
    ],
    'sources/': [['exclude', '/regexp|/rdunittest|win32']],
  },

  # Nearly all the code is in static libraries, because make compiles those side by side.
  'targets': [
    {
      # Node-API, so one fits every Node. It is a shared library, because macOS cannot link to a loadable module.
      'target_name': 'keylane',
      'type': 'shared_library',
      'product_extension': 'node',
      'dependencies': ['addon', 'rdkafka', 'rdkafka_cold', 'rdkafka_lz4', 'zstd', 'zstd_high_levels'],
      'sources': ['<!@(ls native/*.c)', 'native/librdkafka/lazy-libraries.c'],
      'variables': {'flags': ['-std=gnu11', '-O2', '-Wall']},
      'conditions': [
        ['OS!="mac"', {
          'ldflags': ['-Wl,--version-script,../native/exports.map'],
          'libraries': ['-ldl', '-lm'],
          # make does not watch the map, but it notices a changed command.
          'defines': ['EXPORTS_CHECKSUM=<!(cksum native/exports.map | cut -d" " -f1)'],
        }],
      ],
    },
    {
      'target_name': 'addon',
      'type': 'static_library',
      'sources': ['native/joined/addon.cc'],
      'include_dirs': ['<(pinned)/node-addon-api'],
      # Without the last, a thread that is stopped while it loads the addon aborts the process.
      'defines': ['NAPI_VERSION=8', 'NAPI_CPP_EXCEPTIONS', 'NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS'],
      'variables': {'flags': ['-std=c++17', '-O2', '-Wall', '-Wextra', '-Wno-ignored-qualifiers']},
    },
    {
      'target_name': 'rdkafka',
      'type': 'static_library',
      'sources': ['<@(rdkafka_sources)'],
      'sources/': [['exclude', '<(cold)|lz4|xxhash']],
      'variables': {'flags': ['-std=gnu11', '-O2', '-w']},
    },
    {
      'target_name': 'rdkafka_cold',
      'type': 'static_library',
      'sources': ['<@(rdkafka_sources)'],
      'sources/': [['exclude', '^(?!.*(<(cold)))']],
      'variables': {'flags': ['-std=gnu11', '-w']},
      'conditions': [['for_release==1', {'variables': {'flags': ['-Os']}}, {'variables': {'flags': ['-O0']}}]],
    },
    {
      'target_name': 'rdkafka_lz4',
      'type': 'static_library',
      'sources': ['<@(rdkafka_sources)'],
      'sources/': [['exclude', '^(?!.*(lz4|xxhash))']],
      'variables': {'flags': ['-std=gnu11', '-O3', '-w']},
    },
    {
      'target_name': 'zstd',
      'type': 'static_library',
      'sources': ['<!@(ls <(zstd)/common/*.c <(zstd)/compress/*.c <(zstd)/decompress/*.[cS])'],
      'sources/': [['exclude', 'zstd_(lazy|opt)']],
      'defines': ['XXH_NAMESPACE=ZSTD_', 'ZSTD_TRACE=0'],
      'variables': {'flags': ['-O2', '-w']},
    },
    {
      # Only levels above the default use these two, which would take a fifth of the whole build.
      'target_name': 'zstd_high_levels',
      'type': 'static_library',
      'sources': ['<(zstd)/compress/zstd_lazy.c', '<(zstd)/compress/zstd_opt.c'],
      'defines': ['XXH_NAMESPACE=ZSTD_', 'ZSTD_TRACE=0'],
      'variables': {'flags': ['-w']},
      'conditions': [
        ['for_release==1', {'variables': {'flags': ['-O2']}}, {'variables': {'flags': ['-O1', '-DZSTD_NO_INLINE']}}],
      ],
    },

    {
      # node-rdkafka uses V8's interface, so each major version of Node needs its own.
      'target_name': 'binding',
      'type': 'shared_library',
      'product_name': 'node-rdkafka-<(node_module_version)',
      'product_extension': 'node',
      'dependencies': ['binding_code'],
      'conditions': [['built_addon==""', {'dependencies': ['keylane']}, {'libraries': ['<(built_addon)']}]],
    },
    {
      'target_name': 'binding_code',
      'type': 'static_library',
      'sources': ['native/joined/node-rdkafka.cc', 'native/joined/rdkafka-cpp.cc'],
      'include_dirs': ['<(pinned)/node-rdkafka', '<(pinned)/nan', '<(pinned)/librdkafka/src-cpp'],
      # The version is here so that a new Node in the old one's place compiles again, whatever its files' dates.
      'defines': ['BUILDING_NODE_EXTENSION', 'BUILT_FOR_ABI=<(node_module_version)'],
      'variables': {'flags': ['-std=c++20', '-O2', '-w']},
    },
  ],

  'conditions': [
    ['OS!="mac"', {
      'targets': [
        {
          'target_name': 'forwarder',
          'type': 'shared_library',
          'product_name': 'librdkafka',
          'product_extension': 'so.1',
          'sources': ['native/librdkafka/forwarder.c'],
          'variables': {'flags': ['-O2']},
          'conditions': [['built_addon==""', {'dependencies': ['keylane']}, {'libraries': ['<(built_addon)']}]],
        },
      ],
    }],
  ],
}
