// Scaled dot-product attention. The scores of all queries and keys never exist
// at once, so memory is linear in the length of a sequence.

#ifndef TENSORD_CORE_KERNELS_NN_ATTENTION_H_
#define TENSORD_CORE_KERNELS_NN_ATTENTION_H_

#include <optional>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// The tensors have one dtype, f32 or f64, and are broadcast to one batch shape.
struct Attention {
  Tensor query;  // [batch..., queries, head_size]
  Tensor key;    // [batch..., keys, head_size]
  Tensor value;  // [batch..., keys, width]
  // [batch..., queries, keys], added to the scores. -inf excludes a key, as
  // `causal` does: then nothing passes between it and the query, not even NaN.
  std::optional<Tensor> mask;
  double scale = 1;
  bool causal = false;
};

// [batch..., queries, width], with the axes before the last in the memory order
// of the query's: heads that were split by a view can be joined by one.
absl::StatusOr<Tensor> Attend(const Context& context, Attention attention);

// The gradients of the query, the key and the value, in their broadcast shapes.
// Given `mask_shape`, which has the mask's rank and broadcasts to it, that of
// the mask follows, in that shape.
absl::StatusOr<Tensors> AttentionGradients(
    const Context& context, const Attention& attention, const Tensor& gradient,
    const std::optional<Shape>& mask_shape);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_ATTENTION_H_
