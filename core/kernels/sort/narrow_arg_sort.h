// The order of 64-bit elements, found with 64-bit items, which sort over twice
// as fast as those that hold a whole key beside the index. An item has as many
// leading bits of its key as fit, counted from the least key. Items that tie in
// those are then sorted by the bits that were dropped.

#ifndef TENSORD_CORE_KERNELS_SORT_NARROW_ARG_SORT_H_
#define TENSORD_CORE_KERNELS_SORT_NARROW_ARG_SORT_H_

#include <cstdint>

#include "core/kernels/sort/key_loops.h"
#include "core/kernels/sort/order.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Whether NarrowArgSort takes rows of this length. Shorter ones do not repay
// its extra passes, and in longer ones the dropped bits might not fit beside an
// index either.
constexpr bool SuitsNarrowArgSort(int64_t length) {
  return length >= 32 && length <= int64_t{1} << 31;
}

// Both tensors are row-major and have elements. `out` gets the indices that
// sort `in` along its last axis, stably.
absl::Status NarrowArgSort(const Context& context,
                           const KeyLoops<int64_t>& loops, const Tensor& in,
                           Direction direction, const Tensor& out);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SORT_NARROW_ARG_SORT_H_
