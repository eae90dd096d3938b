// Reductions, which consume the tiles of an expression as they are computed.
//
// The input is read in the order of its memory. Still, which numbers are added
// to which depends only on the extents of the folded axes: not on layouts, the
// thread count, the instruction set, or whether the input was fused. Results
// are row-major.

#ifndef TENSORD_CORE_KERNELS_REDUCE_REDUCE_H_
#define TENSORD_CORE_KERNELS_REDUCE_REDUCE_H_

#include "absl/types/span.h"
#include "core/kernels/elementwise/expression.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

enum class Fold { kSum, kProduct, kMin, kMax };

// 0 or 1; for kMin and kMax the dtype's highest and lowest value, or an
// infinity.
Scalar FoldOfNothing(Fold fold, Dtype dtype);

// Folds `input` over `axes`, which stay in the result with extent 1. The result
// has the input's dtype; f16 and bf16 accumulate in f32. On bools kMin is "all"
// and kMax is "any"; cast them to sum them. kMin and kMax take no complex
// numbers.
absl::StatusOr<Tensor> Reduce(const Context& context, Fold fold,
                              Expression input, absl::Span<const int> axes);

// The position of the first NaN, or else of the first extreme (kMin or kMax),
// as i64, counted in row-major order over `axes`, which must hold some element.
absl::StatusOr<Tensor> ArgReduce(const Context& context, Fold fold,
                                 Expression input, absl::Span<const int> axes);

// A view of the result of a reduction without its `axes`.
Tensor DropAxes(const Tensor& reduced, absl::Span<const int> axes);

// The shape of a reduction of `shape` over `axes`.
Shape ReducedShape(ShapeView shape, absl::Span<const int> axes, bool keepdims);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_REDUCE_H_
