// Images with their channels last in memory, as convolutions read and write
// them.

#ifndef TENSORD_CORE_KERNELS_NN_CHANNELS_LAST_H_
#define TENSORD_CORE_KERNELS_NN_CHANNELS_LAST_H_

#include <algorithm>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/memory_order.h"
#include "core/kernels/elementwise/expression_layout.h"

namespace tensord::kernels {

// An order, as in memory_order.h.
inline Axes ChannelsLast(int rank, int channel_axis) {
  Axes order = AllAxes(rank);
  std::rotate(order.begin() + channel_axis, order.begin() + channel_axis + 1,
              order.end());
  return order;
}

// `tensor` as a row-major [pixels, channels] of `dtype`.
inline absl::StatusOr<Tensor> Pixels(const Context& context,
                                     const Tensor& tensor, int channel_axis,
                                     Dtype dtype) {
  const Axes order = ChannelsLast(tensor.rank(), channel_axis);
  ABSL_ASSIGN_OR_RETURN(
      const Tensor dense,
      tensor.dtype() == dtype
          ? InOrder(context, tensor, order)
          : EvaluateInOrder(context, Cast(tensor, dtype), order));
  const int64_t channels = tensor.shape()[channel_axis];
  return Reshape(context, dense.View(dense.layout().Permuted(order)),
                 {tensor.count() / channels, channels});
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_CHANNELS_LAST_H_
