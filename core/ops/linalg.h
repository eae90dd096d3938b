// Decompositions of matrices, and what follows from them.

#ifndef TENSORD_CORE_OPS_LINALG_H_
#define TENSORD_CORE_OPS_LINALG_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckLinalg(const v1::Linalg& op,
                                      const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_LINALG_H_
