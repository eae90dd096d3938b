// Ops that summarise the elements along some axes.

#ifndef TENSORD_CORE_OPS_REDUCTIONS_H_
#define TENSORD_CORE_OPS_REDUCTIONS_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckReduce(const v1::Reduce& op,
                                      const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_REDUCTIONS_H_
