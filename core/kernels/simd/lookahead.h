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

// Looking ahead is worthwhile while this many bytes remain to be read.
inline constexpr int64_t kLeastAhead = kLookaheadChunk / 2;

// Asks for the share of the next chunk that goes with one step of reading. That
// may harmlessly lie past the end of a buffer.
inline void AskAhead(uintptr_t reading) {
  const uintptr_t within = reading % kLookaheadChunk;
  uintptr_t line = reading - within + kLookaheadChunk + within / 4;
  for (int quarter = 0; quarter < 4; ++quarter, line += kLookaheadChunk / 4) {
    // For reading, into L2.
    // NOLINTNEXTLINE(performance-no-int-to-ptr): no pointer may pass the end.
    __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);
  }
}

// The same for these bytes. It works best if they are a kilobyte or less.
inline void LookAhead(const void* reading, int64_t bytes) {
  for (int64_t offset = 0; offset < bytes; offset += kLookaheadStep)
    AskAhead(reinterpret_cast<uintptr_t>(reading) + offset);
}

// LookAhead for a loop whose steps have any size.
class Lookout {
 public:
  // It asks for nothing unless it is `on`.
  Lookout(const void* start, bool on)
      : covered_(on ? reinterpret_cast<uintptr_t>(start) : UINTPTR_MAX) {}

  // The loop is about to read up to `end`.
  void Reach(const void* end) {
    for (; covered_ < reinterpret_cast<uintptr_t>(end);
         covered_ += kLookaheadStep)
      AskAhead(covered_);
  }

 private:
  uintptr_t covered_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SIMD_LOOKAHEAD_H_
