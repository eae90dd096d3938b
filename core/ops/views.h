// Ops on a tensor's shape and layout, which leave its elements where they are.

#ifndef TENSORD_CORE_OPS_VIEWS_H_
#define TENSORD_CORE_OPS_VIEWS_H_

#include "core/ops/op.h"

namespace tensord::ops {

// The check of a view that a write goes through, unless that is an `index`.
absl::StatusOr<CheckedOp> CheckView(const v1::View& view, const Inputs& inputs);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_VIEWS_H_
