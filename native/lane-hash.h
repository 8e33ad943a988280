#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// The low 48 bits of XXH64 with seed 0, as docs/maintaining/formats.md specifies.
uint64_t LaneHash(const void* bytes, size_t length);

#ifdef __cplusplus
}
#endif
