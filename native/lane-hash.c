// librdkafka has XXH64 but does not export it. Gap maps store these hashes, so the function must never change.
#include "rdxxhash.c"

#include "lane-hash.h"

uint64_t LaneHash(const void* bytes, size_t length) { return XXH64(bytes, length, 0) & ((UINT64_C(1) << 48) - 1); }
