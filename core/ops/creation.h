// Ops that make tensors from a few numbers.

#ifndef TENSORD_CORE_OPS_CREATION_H_
#define TENSORD_CORE_OPS_CREATION_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckFill(const v1::Fill& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckArange(const v1::Arange& op,
                                      const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckLinspace(const v1::Linspace& op,
                                        const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckEye(const v1::Eye& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckRandom(const v1::Random& op,
                                      const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckMeshgrid(const v1::Meshgrid& op,
                                        const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_CREATION_H_
