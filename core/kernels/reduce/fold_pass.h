// One stage of a reduction: the fold of [outer, along, inner] along its middle.

#ifndef TENSORD_CORE_KERNELS_REDUCE_FOLD_PASS_H_
#define TENSORD_CORE_KERNELS_REDUCE_FOLD_PASS_H_

#include "core/kernels/elementwise/expression.h"
#include "core/kernels/reduce/extents.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord::kernels {

// Folds in the order of folds.h. The input has elements, and is not f16 or
// bf16. The result has its dtype and its axes, and is dense in `extents.order`.
absl::StatusOr<Tensor> FoldPass(const Context& context, Fold fold,
                                const Expression& input,
                                const Extents& extents);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_FOLD_PASS_H_
