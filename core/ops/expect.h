// Demands on a step's inputs that several families of ops make.

#ifndef TENSORD_CORE_OPS_EXPECT_H_
#define TENSORD_CORE_OPS_EXPECT_H_

#include <string_view>

#include "core/kernels/elementwise/fitting.h"
#include "core/ops/op.h"

namespace tensord::ops {

// Refuses strings where `dtype` is a number's, and the reverse.
inline absl::Status ExpectAlike(const Inputs& inputs, int index, Dtype dtype) {
  if (IsString(inputs[index].dtype) == IsString(dtype)) return absl::OkStatus();
  return Error(Reason::kDtypeUnsupported,
               "strings and numbers do not mix: ", inputs.Describe());
}

// Refuses a weak scalar that does not fit `dtype`. Any tensor passes.
inline absl::Status ExpectFits(const Inputs& inputs, int index, Dtype dtype) {
  const Scalar* weak = inputs.weak(index);
  return weak ? weak->CheckFits(dtype) : absl::OkStatus();
}

// Refuses a weak scalar that an implicit cast to `dtype` would change. A
// tensor's elements are for Fitted to check, once they exist.
inline absl::Status ExpectUnchanged(const Inputs& inputs, int index,
                                    Dtype dtype) {
  ABSL_RETURN_IF_ERROR(ExpectAlike(inputs, index, dtype));
  const Scalar* weak = inputs.weak(index);
  return weak ? kernels::CheckUnchanged(*weak, dtype) : absl::OkStatus();
}

// `role` is what the input stands for, such as "indices".
inline absl::Status ExpectIntegers(const Inputs& inputs, int index,
                                   std::string_view role) {
  if (IsInteger(inputs[index].dtype)) return absl::OkStatus();
  return Error(Reason::kDtypeUnsupported, role,
               " must be integers: ", inputs.Describe(index));
}

// One input, whose last two axes are those of matrices.
inline absl::Status ExpectOneStackOfMatrices(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  if (inputs[0].rank() >= 2) return absl::OkStatus();
  return Error(Reason::kShapeMismatch,
               "needs at least two axes: ", inputs.Describe(0));
}

inline absl::Status RefuseBool(Dtype dtype, const Inputs& inputs) {
  if (dtype != Dtype::kBool) return absl::OkStatus();
  return Error(Reason::kDtypeUnsupported,
               "there is no arithmetic on bools; cast to a number first: ",
               inputs.Describe());
}

// The dtype of a product of two inputs.
inline absl::StatusOr<Dtype> ProductDtype(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_RETURN_IF_ERROR(RefuseBool(inputs.Promoted(), inputs));
  return inputs.Promoted();
}

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_EXPECT_H_
