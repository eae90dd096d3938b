// Ops that copy blocks of elements into a new arrangement.

#ifndef TENSORD_CORE_OPS_ARRANGE_H_
#define TENSORD_CORE_OPS_ARRANGE_H_

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckCopy(const v1::NoParameters& op,
                                    const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckConcat(const v1::Concat& op,
                                      const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckStack(const v1::AlongAxis& op,
                                     const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckAppend(const v1::NoParameters& op,
                                      const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckRoll(const v1::Roll& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckRepeat(const v1::AlongAxis& op,
                                      const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckTile(const v1::Tile& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckPad(const v1::Pad& op, const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckTril(const v1::Triangle& op,
                                    const Inputs& inputs);
absl::StatusOr<CheckedOp> CheckTriu(const v1::Triangle& op,
                                    const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_ARRANGE_H_
