// Ops on a tensor's shape and layout, which leave its elements where they are.

#ifndef TENSORD_CORE_OPS_VIEWS_H_
#define TENSORD_CORE_OPS_VIEWS_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckReshape(const v1::Reshape& op,
                                       const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckPermute(const v1::Permute& op,
                                       const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckMoveAxis(const v1::MoveAxis& op,
                                        const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckMatrixTranspose(const v1::NoParameters& op,
                                               const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckBroadcast(const v1::Broadcast& op,
                                         const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckFlip(const v1::OverAxes& op,
                                    const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckSqueeze(const v1::OverAxes& op,
                                       const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckExpand(const v1::OverAxes& op,
                                      const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckDiagonal(const v1::Diagonal& op,
                                        const Inputs& inputs);
// Makes only the `named` first results, so that its work is bounded by the size
// of the step and not by an extent.
absl::StatusOr<CheckedOp> CheckUnstack(const v1::AlongAxis& op,
                                       const Inputs& inputs, int named);
absl::StatusOr<CheckedOp> CheckSize(const v1::OverAxes& op,
                                    const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_VIEWS_H_
