// Ops that compute each element from the same element of their inputs.

#ifndef TENSORD_CORE_OPS_ELEMENTWISE_H_
#define TENSORD_CORE_OPS_ELEMENTWISE_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckElementwise(const v1::Elementwise& op,
                                           const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckCast(const v1::Cast& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckIsClose(const v1::Tolerance& op,
                                       const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckAllClose(const v1::Tolerance& op,
                                        const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckNanToNum(const v1::NanToNum& op,
                                        const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_ELEMENTWISE_H_
