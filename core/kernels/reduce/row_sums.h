// Loops that begin a sum along rows, and widen or square its terms as they load
// them.

#ifndef TENSORD_CORE_KERNELS_REDUCE_ROW_SUMS_H_
#define TENSORD_CORE_KERNELS_REDUCE_ROW_SUMS_H_

#include <cstddef>
#include <cstdint>

#include "core/kernels/elementwise/chain.h"
#include "core/tensor/dtype.h"

namespace tensord::kernels {

// The most terms in a group.
inline constexpr int64_t kLargestGroup = 16;

struct GroupSums {
  // Sums each `group` neighbours in the order of folds.h; the last group may be
  // smaller. It may write up to kLargestGroup elements past the last sum.
  void (*loop)(Stretch input, size_t count, void* output) = nullptr;
  int64_t group = 1;  // A power of two.
};

// For real floats, whose sums have their ComputeDtype. Only f32 and f64 can be
// `squared`.
GroupSums GroupSumsFor(Dtype dtype, bool squared);

// As FoldLoops::rows, from bools or u8 to their sums in 64 bits.
void SumRowsOfBytes(Stretch input, size_t rows, size_t length, void* output);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_ROW_SUMS_H_
