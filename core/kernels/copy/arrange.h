// Tensors made of blocks of others. Each function trusts that its arguments fit
// together, and takes any layout.

#ifndef TENSORD_CORE_KERNELS_COPY_ARRANGE_H_
#define TENSORD_CORE_KERNELS_COPY_ARRANGE_H_

#include <cstdint>

#include "absl/types/span.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// The parts, cast, one after the other along `axis` of a tensor of `type`.
absl::StatusOr<Tensor> Concat(const Context& context,
                              absl::Span<const Tensor> parts, int axis,
                              const TensorType& type);

// Each axis rotated toward its end by its shift, which is in [0, extent).
absl::StatusOr<Tensor> Roll(const Context& context, Tensor tensor,
                            ShapeView shifts);

// The whole tensor, as many times along each axis as `repetitions` says.
absl::StatusOr<Tensor> Tiled(const Context& context, const Tensor& tensor,
                             ShapeView repetitions);

// Each position along `axis` as many times as `counts` says: an integer vector
// with a count for each position, or one count for all. A negative one is an
// error.
absl::StatusOr<Tensor> Repeat(const Context& context, const Tensor& tensor,
                              const Tensor& counts, int axis);

// As in the protocol's Pad.Mode.
enum class Border { kConstant, kEdge, kReflect, kSymmetric, kWrap };

// `tensor` at index `corner` of a larger one of `shape`. Unless the border is
// `constant`, no empty axis grows.
absl::StatusOr<Tensor> Pad(const Context& context, const Tensor& tensor,
                           ShapeView shape, ShapeView corner, Border border,
                           const Scalar& constant);

enum class Triangle { kLower, kUpper };

// Each matrix with zeros outside the triangle that ends on diagonal `k`.
absl::StatusOr<Tensor> KeepTriangle(const Context& context, Tensor tensor,
                                    Triangle triangle, int64_t k);

// Diagonal `k` of each matrix in the last two axes, as the last axis.
Layout DiagonalOf(const Layout& layout, int64_t k);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_COPY_ARRANGE_H_
