#ifndef TENSORD_BENCH_DIRECT_BARE_ADD_H_
#define TENSORD_BENCH_DIRECT_BARE_ADD_H_

#include <cstdint>

namespace tensord::bench {

// The plainest SIMD loop, on the CPU's widest vectors. The arrays are aligned
// to them and hold whole ones. `streaming` writes past the cache.
void BareAdd(const float* x, const float* y, float* sum, int64_t count,
             bool streaming);

}  // namespace tensord::bench

#endif  // TENSORD_BENCH_DIRECT_BARE_ADD_H_
