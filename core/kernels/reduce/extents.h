// A reduction or a scan seen as three axes: outer, along and inner.

#ifndef TENSORD_CORE_KERNELS_REDUCE_EXTENTS_H_
#define TENSORD_CORE_KERNELS_REDUCE_EXTENTS_H_

#include <algorithm>
#include <cstdint>

#include "absl/types/span.h"
#include "core/kernels/copy/memory_order.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

struct Extents {
  // `reading` lists all axes of `shape`. Those of `folded` are brought
  // together, in their own order, where the last of them stands in that list.
  Extents(ShapeView shape, const Axes& reading, absl::Span<const int> folded)
      : shape_(shape.begin(), shape.end()),
        folded_(folded.begin(), folded.end()) {
    size_t met = 0;
    for (const int axis : reading) {
      if (std::ranges::count(folded, axis) == 0) {
        (met < folded.size() ? outer : inner) *= shape[axis];
        order.push_back(axis);
        continue;
      }
      along *= shape[axis];
      if (++met == folded.size())
        order.insert(order.end(), folded.begin(), folded.end());
    }
  }

  // A row-major tensor of [outer, blocks, inner], seen with the input's axes.
  // The blocks lie along the last folded axis, and the others have extent 1.
  Tensor WithAxes(const Tensor& results) const {
    Shape shape = shape_;
    for (const int axis : folded_)
      shape[axis] = axis == folded_.back() ? results.shape()[1] : 1;
    return results.View(LayoutInOrder(shape, order));
  }

  int64_t outer = 1;
  int64_t along = 1;
  int64_t inner = 1;
  // The permutation that groups the axes so.
  Axes order;

 private:
  Shape shape_;
  Axes folded_;
};

// Those of `axes` whose extent is not 1.
inline Axes WithoutUnitAxes(ShapeView shape, absl::Span<const int> axes) {
  Axes longer;
  for (const int axis : axes) {
    if (shape[axis] != 1) longer.push_back(axis);
  }
  return longer;
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_EXTENTS_H_
