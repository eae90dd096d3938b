// Ops that read or write a selection of a tensor.

#ifndef TENSORD_CORE_OPS_INDEXING_H_
#define TENSORD_CORE_OPS_INDEXING_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckIndex(const v1::Index& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckWrite(const v1::Write& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckTake(const v1::AlongAxis& op,
                                    const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckTakeAlongAxis(const v1::AlongAxis& op,
                                             const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckScatterAdd(const v1::AlongAxis& op,
                                          const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_INDEXING_H_
