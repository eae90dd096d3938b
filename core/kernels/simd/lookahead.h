// Keeps memory busy for a loop that reads one long range in order.
//
// A core's prefetcher follows each stream only a short way ahead, so four
// streams are read half as fast again as one. The range is seen as aligned
// chunks, and while the loop reads one chunk it asks for the next, a line from
// each quarter in turn.

#ifndef TENSORD_CORE_KERNELS_SIMD_LOOKAHEAD_H_
#define TENSORD_CORE_KERNELS_SIMD_LOOKAHEAD_H_

#include <cstdint>

#include "core/kernels/simd/prefetch.h"

namespace tensord::kernels {

inline constexpr int64_t kLookaheadChunk = 64 << 10;

// How many bytes are read for each line that is asked of a quarter.
inline constexpr int64_t kLookaheadStep = 4 * kCacheLine;

// Whether the chunk after that of `reading` begins before `end`.
inline bool HasChunkAhead(const void* reading, const void* end) {
  return reinterpret_cast<uintptr_t>(reading) / kLookaheadChunk <
         (reinterpret_cast<uintptr_t>(end) - 1) / kLookaheadChunk;
}

// Asks for the share of the next chunk that goes with these bytes. It works
// best if they are a kilobyte or less, and may harmlessly pass the end of a
// buffer.
inline void LookAhead(const void* reading, int64_t bytes) {
  const auto first = reinterpret_cast<uintptr_t>(reading);
  for (int64_t offset = 0; offset < bytes; offset += kLookaheadStep) {
    const uintptr_t within = (first + offset) % kLookaheadChunk;
    const uintptr_t line =
        first + offset - within + kLookaheadChunk + within / 4;
    for (int quarter = 0; quarter < 4; ++quarter) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): no pointer may pass the end.
      const auto* wanted =
          reinterpret_cast<const void*>(line + quarter * kLookaheadChunk / 4);
      __builtin_prefetch(wanted, 0, 2);  // For reading, into L2.
    }
  }
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SIMD_LOOKAHEAD_H_
