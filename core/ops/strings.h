// The checks of ops that compute on strings in another way than on numbers.

#ifndef TENSORD_CORE_OPS_STRINGS_H_
#define TENSORD_CORE_OPS_STRINGS_H_

#include <cstdint>

#include "core/ops/op.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckStringElementwise(const v1::Elementwise& op,
                                                 const Inputs& inputs);

// For a cast from strings or to them.
absl::StatusOr<CheckedOp> CheckStringCast(const v1::Cast& op,
                                          const Inputs& inputs);

// `kCheck`, for an op that reads text. Types do not say how long that takes, so
// the step is never taken for cheap.
template <auto kCheck, typename Message>
absl::StatusOr<CheckedOp> ReadingText(const Message& op, const Inputs& inputs) {
  constexpr int64_t kLeastCost = 1 << 22;
  ABSL_ASSIGN_OR_RETURN(CheckedOp checked, kCheck(op, inputs));
  checked.cost = SaturatingAdd(checked.cost.value_or(0), kLeastCost);
  return checked;
}

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_STRINGS_H_
