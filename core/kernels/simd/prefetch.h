// Asks for memory before a loop needs it.

#ifndef TENSORD_CORE_KERNELS_SIMD_PREFETCH_H_
#define TENSORD_CORE_KERNELS_SIMD_PREFETCH_H_

#include <cstdint>

namespace tensord::kernels {

inline constexpr int64_t kCacheLine = 64;
inline constexpr int64_t kPrefetchDistance = 2048;

// Asks for `bytes` bytes that lie kPrefetchDistance past `reading`. The
// hardware's prefetchers stop at the end of each page; this goes on, and may
// harmlessly pass the end of a buffer.
inline void PrefetchAhead(const void* reading, int64_t bytes) {
  const uintptr_t first =
      reinterpret_cast<uintptr_t>(reading) + kPrefetchDistance;
  for (int64_t offset = 0; offset < bytes; offset += kCacheLine) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): no pointer may pass the end.
    __builtin_prefetch(reinterpret_cast<const void*>(first + offset));
  }
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SIMD_PREFETCH_H_
