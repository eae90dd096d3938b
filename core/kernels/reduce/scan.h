// Running sums, products and extremes.

#ifndef TENSORD_CORE_KERNELS_REDUCE_SCAN_H_
#define TENSORD_CORE_KERNELS_REDUCE_SCAN_H_

#include "core/kernels/elementwise/expression.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord::kernels {

// Folds `input` along `axis` from left to right, and keeps every total; with
// `include_initial`, the first is FoldOfNothing. The fold takes the dtypes that
// it takes in Reduce. Sums of floats accumulate in 64 bits, where small terms
// still count beside a large total; products of f16 and bf16, in f32. The
// result is dense in the order in which the input lies.
absl::StatusOr<Tensor> Scan(const Context& context, Fold fold, Expression input,
                            int axis, bool include_initial);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_SCAN_H_
