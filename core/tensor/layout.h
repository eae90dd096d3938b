// Where a tensor's elements lie in its buffer.

#ifndef TENSORD_CORE_TENSOR_LAYOUT_H_
#define TENSORD_CORE_TENSOR_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "absl/types/span.h"
#include "core/tensor/shape.h"

namespace tensord::inline tensor {

// Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] + ...,
// counted in elements. A stride is 0 along a broadcast axis and negative along
// a flipped one. The methods trust their arguments: ops check them first.
struct Layout {
  Shape shape;
  Shape strides;
  int64_t offset = 0;

  static Layout RowMajor(ShapeView shape);

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const { return CountOf(shape); }

  // Whether the elements are adjacent and in row-major order.
  bool contiguous() const;

  // Axis i of the result is axis `axes[i]`.
  Layout Permuted(absl::Span<const int> axes) const;

  // One axis moved to another position, with the rest in their order.
  Layout Moved(int from, int to) const;

  // `count` positions along `axis`, from `start` on, `step` apart.
  Layout Sliced(int axis, int64_t start, int64_t count, int64_t step = 1) const;

  // One position along `axis`, without that axis.
  Layout Selected(int axis, int64_t position) const;

  // With a new axis of extent 1 at `axis`.
  Layout Expanded(int axis) const;

  Layout BroadcastTo(ShapeView target) const;

  // With each broadcast axis cut to extent 1, so that no element repeats.
  Layout Unbroadcast() const;

  // The same elements under a shape of the same count, if strides can express
  // it.
  std::optional<Layout> Reshaped(ShapeView target) const;

  // The same elements in the same order, on as few axes as possible, at least
  // one.
  Layout Coalesced() const;

  // The position in the buffer of the element that is `index`th in row-major
  // order.
  int64_t PositionOf(int64_t index) const {
    int64_t position = offset;
    for (int axis = rank() - 1; axis > 0; --axis) {
      position += index % shape[axis] * strides[axis];
      index /= shape[axis];
    }
    return rank() > 0 ? position + index * strides[0] : position;
  }

  // The lowest position of an element, and one past the highest.
  std::pair<int64_t, int64_t> Span() const;

  friend bool operator==(const Layout&, const Layout&) = default;
};

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_LAYOUT_H_
