#include "core/ops/guard.h"

#include "core/ops/families.h"

namespace tensord::ops {
namespace {

absl::StatusOr<CheckedOp> CheckGuard(const v1::Guard& op,
                                     const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  if (IsInexact(inputs[0].dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "an integer or a bool is needed, but ", inputs.Describe(0));
  }
  ABSL_ASSIGN_OR_RETURN(const Scalar number, inputs.Number(0));
  if (number.CheckFits(Dtype::kI64).ok() &&
      number.As<int64_t>() == op.value()) {
    return ConditionMet();
  }
  const bool truth =
      number.dtype() == Dtype::kBool && (op.value() == 0 || op.value() == 1);
  const Scalar expected = truth ? Scalar(op.value() == 1) : Scalar(op.value());
  return Error(Reason::kGuardFailed, "the program holds only while ",
               op.what().empty() ? "its input" : Quote(op.what()), " is ",
               expected.Text(), ", and now it is ", number.Text());
}

}  // namespace

CheckedOp ConditionMet() {
  return {.compute = Kernel(
              [](const Context&, absl::Span<Tensor>) { return Tensors(); }),
          .cost = 0};
}

OpDefs ProgramOps() {
  return {
      Declare(&v1::Step::guard,
              {.signatures = {"guard(x, value, what)"}, .check = CheckGuard}),
      // core/program replaces these two by other steps.
      Declare(&v1::Step::call, {.signatures = {"call(program, *arguments)"}}),
      Declare(&v1::Step::gradient, {.signatures = {"gradient(y, *xs)"}}),
  };
}

}  // namespace tensord::ops
