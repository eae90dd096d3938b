// A reduction or a scan seen as three axes: outer, along and inner.

#ifndef TENSORD_CORE_KERNELS_REDUCE_EXTENTS_H_
#define TENSORD_CORE_KERNELS_REDUCE_EXTENTS_H_

#include <algorithm>
#include <cstdint>

#include "absl/types/span.h"
#include "core/tensor/shape.h"

namespace tensord::kernels {

struct Extents {
  // Kept axes before the last of `axes` count as outer, and those after it as
  // inner.
  Extents(ShapeView shape, absl::Span<const int> axes) {
    const auto folded = [&](int axis) {
      return std::ranges::find(axes, axis) != axes.end();
    };
    int end = static_cast<int>(shape.size());
    while (end > 0 && (!folded(end - 1) || shape[end - 1] == 1)) --end;
    for (int axis = 0; axis < end; ++axis) {
      (folded(axis) ? along : outer) *= shape[axis];
    }
    inner = CountOf(shape.subspan(end));
    order = AllAxes(static_cast<int>(shape.size()));
    std::stable_partition(order.begin(), order.begin() + end,
                          [&](int axis) { return !folded(axis); });
    if (std::ranges::is_sorted(order)) order.clear();
  }

  int64_t outer = 1;
  int64_t along = 1;
  int64_t inner = 1;
  // The permutation that groups the axes so; empty if they already are.
  Axes order;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_EXTENTS_H_
