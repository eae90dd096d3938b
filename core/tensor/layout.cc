#include "core/tensor/layout.h"

#include <algorithm>

namespace tensord::inline tensor {

Layout Layout::RowMajor(ShapeView shape) {
  Layout layout{Shape(shape.begin(), shape.end()), Shape(shape.size())};
  int64_t stride = 1;
  for (int axis = layout.rank() - 1; axis >= 0; --axis) {
    layout.strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return layout;
}

bool Layout::contiguous() const {
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != expected) return count() == 0;
    expected *= shape[axis];
  }
  return true;
}

Layout Layout::Permuted(absl::Span<const int> axes) const {
  Layout result{.offset = offset};
  for (const int axis : axes) {
    result.shape.push_back(shape[axis]);
    result.strides.push_back(strides[axis]);
  }
  return result;
}

Layout Layout::Moved(int from, int to) const {
  Axes axes = AllAxes(rank());
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return Permuted(axes);
}

Layout Layout::Sliced(int axis, int64_t start, int64_t count,
                      int64_t step) const {
  Layout result = *this;
  result.shape[axis] = count;
  // `start` and `step` are within the extent only where they matter.
  if (count > 0) result.offset += start * strides[axis];
  if (count > 1) result.strides[axis] *= step;
  return result;
}

Layout Layout::Selected(int axis, int64_t position) const {
  Layout result = *this;
  result.offset += position * strides[axis];
  result.shape.erase(result.shape.begin() + axis);
  result.strides.erase(result.strides.begin() + axis);
  return result;
}

Layout Layout::Expanded(int axis) const {
  Layout result = *this;
  result.shape.insert(result.shape.begin() + axis, 1);
  result.strides.insert(result.strides.begin() + axis, 0);
  return result;
}

Layout Layout::BroadcastTo(ShapeView target) const {
  Layout result{Shape(target.begin(), target.end()), Shape(target.size(), 0),
                offset};
  const int added = result.rank() - rank();
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == target[added + axis])
      result.strides[added + axis] = strides[axis];
  }
  return result;
}

Layout Layout::Unbroadcast() const {
  Layout result = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    if (strides[axis] == 0 && shape[axis] > 1) result.shape[axis] = 1;
  }
  return result;
}

std::optional<Layout> Layout::Reshaped(ShapeView target) const {
  Layout result = RowMajor(target);
  result.offset = offset;
  if (contiguous()) return result;
  // The new axes have to divide each evenly strided run without straddling two.
  const Layout runs = Coalesced();
  int run = runs.rank() - 1;
  int64_t covered = 1;
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    if (covered == runs.shape[run] && run > 0) {
      --run;
      covered = 1;
    }
    result.strides[axis] = covered * runs.strides[run];
    covered *= target[axis];
    if (runs.shape[run] % covered != 0) return std::nullopt;
  }
  return result;
}

Layout Layout::Coalesced() const {
  if (contiguous()) return {{count()}, {1}, offset};
  Layout result{.offset = offset};
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) continue;
    if (result.rank() > 0 &&
        result.strides.back() == shape[axis] * strides[axis]) {
      result.shape.back() *= shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

std::pair<int64_t, int64_t> Layout::Span() const {
  int64_t first = offset;
  int64_t last = offset;
  for (int axis = 0; axis < rank(); ++axis) {
    const int64_t span = (shape[axis] - 1) * strides[axis];
    (span < 0 ? first : last) += span;
  }
  return {first, last + 1};
}

}  // namespace tensord::inline tensor
