#include "core/kernels/copy/memory_order.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <ranges>

#include "core/kernels/copy/copy.h"

namespace tensord::kernels {

Axes MemoryOrder(const Layout& layout) {
  Axes order = AllAxes(layout.rank());
  if (layout.contiguous() || layout.Unbroadcast().shape != layout.shape) {
    return order;
  }
  std::ranges::stable_sort(order, std::greater(), [&](int axis) {
    return std::abs(layout.strides[axis]);
  });
  return order;
}

Layout LayoutInOrder(ShapeView shape, const Axes& order) {
  Layout layout = Layout::RowMajor(shape);
  int64_t stride = 1;
  for (const int axis : std::views::reverse(order)) {
    layout.strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return layout;
}

absl::StatusOr<Tensor> AllocateInOrder(const Context& context, Dtype dtype,
                                       ShapeView shape, const Axes& order) {
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor,
                        Tensor::Allocate(context, dtype, shape));
  return tensor.View(LayoutInOrder(shape, order));
}

absl::StatusOr<Tensor> InOrder(const Context& context, const Tensor& tensor,
                               const Axes& order) {
  if (tensor.layout().Permuted(order).contiguous()) return tensor;
  ABSL_ASSIGN_OR_RETURN(Tensor copy, AllocateInOrder(context, tensor.dtype(),
                                                     tensor.shape(), order));
  ABSL_RETURN_IF_ERROR(Copy(context, tensor, copy));
  return copy;
}

}  // namespace tensord::kernels
