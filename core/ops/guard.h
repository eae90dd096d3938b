// Steps that compute nothing, and fail unless a condition holds.

#ifndef TENSORD_CORE_OPS_GUARD_H_
#define TENSORD_CORE_OPS_GUARD_H_

#include "core/ops/op.h"
#include "tensord/v1/program.pb.h"

namespace tensord::ops {

// What is left of such a step once it has passed its check.
CheckedOp ConditionMet();

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_GUARD_H_
