// Philox4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"),
// for a tile of consecutive counters at a time.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_PHILOX_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_PHILOX_H_

#include <array>
#include <cstdint>

namespace tensord::kernels {

inline constexpr int kPhiloxCounters = 64;
using PhiloxWords = std::array<uint32_t, 4 * kPhiloxCounters>;

// Four words for each counter of the `tile`th run of counters. Each `attempt`
// has counters of its own.
PhiloxWords Philox(uint64_t seed, uint64_t tile, uint32_t attempt);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_PHILOX_H_
