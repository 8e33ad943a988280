// What librdkafka's configure script would find on Linux and macOS. Written out, so that a build need not run it.
#pragma once

#define BUILT_WITH "KEYLANE"
#define ENABLE_DEVEL 0
#define ENABLE_REFCNT_DEBUG 0

// Node exports both OpenSSL and zlib. librdkafka brings lz4 and snappy, and zstd is linked in.
#define WITH_SSL 1
#define WITH_SASL_SCRAM 1
#define WITH_SASL_OAUTHBEARER 1
#define WITH_ZLIB 1
#define WITH_ZSTD 1
#define WITH_ZSTD_STATIC 1
#define WITH_SNAPPY 1
#define WITH_HDRHISTOGRAM 1
#define WITH_SYSLOG 1
#define WITH_LIBDL 1
#define WITH_PLUGINS 1

// binding.gyp adds libcurl and Cyrus SASL. They are not linked: see lazy-libraries.c.

#define HAVE_ATOMICS_32 1
#define HAVE_ATOMICS_32_ATOMIC 1
#define HAVE_ATOMICS_64 1
#define HAVE_ATOMICS_64_ATOMIC 1
#define ATOMIC_OP32(OP1, OP2, PTR, VAL) __atomic_##OP1##_##OP2(PTR, VAL, __ATOMIC_SEQ_CST)
#define ATOMIC_OP64 ATOMIC_OP32
#define HAVE_RAND_R 1
#define HAVE_REGEX 1
#define HAVE_STRCASESTR 1
#define HAVE_STRERROR_R 1
#define HAVE_STRNDUP 1

#ifdef __x86_64__
// It asks the processor before it uses the instruction.
#define WITH_CRC32C_HW 1
#endif

#ifdef __APPLE__
#define SOLIB_EXT ".dylib"
#define HAVE_PTHREAD_SETNAME_DARWIN 1
#define HAVE_STRLCPY 1
#else
#define SOLIB_EXT ".so"
#define HAVE_GETENTROPY 1
#define HAVE_PTHREAD_SETNAME_GNU 1
#endif
