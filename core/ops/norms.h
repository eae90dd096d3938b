// The norms of vectors and of matrices.

#ifndef TENSORD_CORE_OPS_NORMS_H_
#define TENSORD_CORE_OPS_NORMS_H_

#include "core/kernels/reduce/moments.h"
#include "core/ops/op.h"

namespace tensord::ops {

// Norms, measured in units so that they need not fit their dtype.
struct Norms {
  Expression values;
  kernels::Units units;
};

// The norms of order `ord` over `axes`, which stay with extent 1. `x` has the
// dtype to compute in.
absl::StatusOr<Norms> NormsOf(const Context& context, const Expression& x,
                              double ord, absl::Span<const int> axes);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_NORMS_H_
