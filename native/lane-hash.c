#include "lane-hash.h"

#include "rdxxhash.h"

// Gap maps store these hashes, so the function must never change.
uint64_t LaneHash(const void* bytes, size_t length) { return XXH64(bytes, length, 0) & ((UINT64_C(1) << 48) - 1); }
