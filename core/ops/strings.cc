#include "core/ops/strings.h"

#include <optional>
#include <utility>

#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/text/predicates.h"
#include "core/ops/expect.h"
#include "core/ops/families.h"

namespace tensord::ops {
namespace {

using kernels::Predicate;

absl::StatusOr<CheckedOp> CheckPredicate(Predicate predicate,
                                         const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_RETURN_IF_ERROR(ExpectAlike(inputs, 1, inputs[0].dtype));
  ABSL_ASSIGN_OR_RETURN(const Shape shape, BroadcastInputs(inputs));
  ABSL_RETURN_IF_ERROR(Validate(shape));
  return CheckedOp{
      {{Dtype::kBool, shape}},
      Kernel([predicate](const Context& context, absl::Span<Tensor> x) {
        return OneResult(kernels::TestStrings(context, predicate, x[0], x[1]));
      }),
      SaturatingMultiply(CountOf(shape), 4)};
}

absl::StatusOr<CheckedOp> CheckWhere(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(3));
  if (IsString(inputs[0].dtype)) {
    return Error(
        Reason::kDtypeUnsupported,
        "a string is no condition; compare it with one: ", inputs.Describe(0));
  }
  ABSL_RETURN_IF_ERROR(ExpectAlike(inputs, 2, inputs[1].dtype));
  ABSL_ASSIGN_OR_RETURN(Shape shape, BroadcastInputs(inputs));
  return CheckedOp{
      {{Dtype::kString, std::move(shape)}},
      Kernel([](const Context& context,
                absl::Span<Tensor> x) -> absl::StatusOr<Tensors> {
        ABSL_ASSIGN_OR_RETURN(const Tensor condition,
                              kernels::AsDtype(context, x[0], Dtype::kBool));
        return OneResult(
            kernels::ChooseStrings(context, condition, x[1], x[2]));
      })};
}

absl::StatusOr<CheckedOp> CheckComparison(const v1::Elementwise& op,
                                          const Inputs& inputs) {
  using Op = v1::Elementwise;
  // clang-format off
  switch (op.function()) {
    case Op::FUNCTION_EQUAL:         return CheckPredicate(Predicate::kEqual, inputs);
    case Op::FUNCTION_NOT_EQUAL:     return CheckPredicate(Predicate::kNotEqual, inputs);
    case Op::FUNCTION_LESS:          return CheckPredicate(Predicate::kLess, inputs);
    case Op::FUNCTION_LESS_EQUAL:    return CheckPredicate(Predicate::kLessEqual, inputs);
    case Op::FUNCTION_GREATER:       return CheckPredicate(Predicate::kGreater, inputs);
    case Op::FUNCTION_GREATER_EQUAL: return CheckPredicate(Predicate::kGreaterEqual, inputs);
    default:                         break;
  }
  // clang-format on
  return Error(Reason::kDtypeUnsupported,
               "there is no arithmetic on strings: ", inputs.Describe());
}

absl::StatusOr<CheckedOp> CheckMatch(const v1::Match& op,
                                     const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  if (!IsString(inputs[0].dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "it takes strings: ", inputs.Describe());
  }
  switch (op.function()) {
    case v1::Match::FUNCTION_STARTSWITH:
      return CheckPredicate(Predicate::kStartsWith, inputs);
    case v1::Match::FUNCTION_ENDSWITH:
      return CheckPredicate(Predicate::kEndsWith, inputs);
    case v1::Match::FUNCTION_CONTAINS:
      return CheckPredicate(Predicate::kContains, inputs);
    default:
      return UnknownEnumValue("function", op.function());
  }
}

}  // namespace

absl::StatusOr<CheckedOp> CheckStringElementwise(const v1::Elementwise& op,
                                                 const Inputs& inputs) {
  if (op.function() == v1::Elementwise::FUNCTION_WHERE) {
    return CheckWhere(inputs);
  }
  return ReadingText<CheckComparison>(op, inputs);
}

absl::StatusOr<CheckedOp> CheckStringCast(const v1::Cast& op,
                                          const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, AnyDtypeFromProto(op.dtype()));
  if (dtype != inputs[0].dtype) {
    return Error(Reason::kDtypeUnsupported,
                 "there is no cast between strings and numbers: ",
                 inputs.Describe(0), ", and the dtype is ", dtype);
  }
  return CheckedOp{
      {inputs[0]}, Viewer([](const Layout& layout) { return layout; }), 0};
}

OpDefs StringOps() {
  return {
      Declare(
          &v1::Step::match,
          {.signatures = {{v1::Match::FUNCTION_STARTSWITH,
                           "startswith(x, part)"},
                          {v1::Match::FUNCTION_ENDSWITH, "endswith(x, part)"},
                          {v1::Match::FUNCTION_CONTAINS, "contains(x, part)"}},
           .check = CheckMatch,
           .strings = ReadingText<CheckMatch, v1::Match>,
           .batch = BatchElementwise}),
  };
}

}  // namespace tensord::ops
