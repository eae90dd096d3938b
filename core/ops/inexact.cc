// Ops for the imprecision of floats: closeness, and replacing what is not
// finite.

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/kernels/elementwise/fitting.h"
#include "core/kernels/elementwise/function.h"
#include "core/kernels/reduce/reduce.h"
#include "core/ops/families.h"

namespace tensord::ops {
namespace {

// a - b as f64, for integers that f64 need not hold. It does hold their upper
// bits, and their lower ones.
Expression IntegerDifference(const Expression& a, const Expression& b) {
  const auto parts = [](const Expression& integer) {
    const Expression wide = Cast(integer, AccumulatorDtype(integer.dtype()));
    const Expression lower = Call("bitwise_and", {wide, 0xffff});
    return std::pair(Cast(wide - lower, Dtype::kF64), Cast(lower, Dtype::kF64));
  };
  const auto [a_upper, a_lower] = parts(a);
  const auto [b_upper, b_lower] = parts(b);
  return (a_upper - b_upper) + (a_lower - b_lower);
}

Expression IsClose(const v1::Tolerance& op, const Expression& a,
                   const Expression& b) {
  // Integers could wrap when subtracted, and halves lose the tolerance.
  const std::array arguments = {kernels::Argument{a.dtype(), a.scalar()},
                                kernels::Argument{b.dtype(), b.scalar()}};
  const Dtype common = MeanDtype(Promote(arguments));
  const Expression x = Cast(Cast(a, common), ComputeDtype(common));
  const Expression y = Cast(Cast(b, common), ComputeDtype(common));
  const Expression bound =
      Call("abs", {y}) * (op.has_rtol() ? op.rtol() : 1e-5) +
      (op.has_atol() ? op.atol() : 1e-8);
  if (IsInteger(a.dtype()) && IsInteger(b.dtype())) {
    const Expression distance = Call("abs", {IntegerDifference(a, b)});
    return Call("logical_or",
                {Call("less_equal", {distance, bound}), Call("equal", {a, b})});
  }
  const Expression near = Call("less_equal", {Call("abs", {x - y}), bound});
  const Expression finite =
      Call("logical_and", {Call("isfinite", {x}), Call("isfinite", {y})});
  Expression close = Call("logical_or", {Call("logical_and", {near, finite}),
                                         Call("equal", {x, y})});
  if (!op.equal_nan()) return close;
  return Call(
      "logical_or",
      {close, Call("logical_and", {Call("isnan", {x}), Call("isnan", {y})})});
}

Expression NanToNum(const v1::NanToNum& op, Expression x) {
  if (IsComplex(x.dtype())) {
    return Call("complex", {NanToNum(op, Call("real", {x})),
                            NanToNum(op, Call("imag", {x}))});
  }
  if (!IsFloat(x.dtype())) return x;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double highest = FloatLimitsOf(x.dtype()).highest;
  const bool clips = !op.has_posinf() && !op.has_neginf();
  if (clips) x = Call("clip", {x, -highest, highest});
  Expression result = Call("where", {Call("isnan", {x}), op.nan(), x});
  if (clips) return result;
  result = Call("where", {Call("equal", {x, kInfinity}),
                          op.has_posinf() ? op.posinf() : highest, result});
  return Call("where", {Call("equal", {x, -kInfinity}),
                        op.has_neginf() ? op.neginf() : -highest, result});
}

absl::StatusOr<CheckedOp> CheckIsClose(const v1::Tolerance& op,
                                       const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_ASSIGN_OR_RETURN(Shape shape, BroadcastInputs(inputs));
  return CheckedOp{{{Dtype::kBool, std::move(shape)}},
                   Link([&op](absl::Span<Expression> operands, Alarm) {
                     return IsClose(op, operands[0], operands[1]);
                   })};
}

absl::StatusOr<CheckedOp> CheckAllClose(const v1::Tolerance& op,
                                        const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_ASSIGN_OR_RETURN(const Shape shape, BroadcastInputs(inputs));
  const auto compute =
      [&op](const Context& context,
            absl::Span<Expression> operands) -> absl::StatusOr<Tensor> {
    const Expression close = IsClose(op, operands[0], operands[1]);
    const Axes axes = AllAxes(static_cast<int>(close.shape().size()));
    ABSL_ASSIGN_OR_RETURN(
        const Tensor all,
        kernels::Reduce(context, kernels::Fold::kMin, close, axes));
    return kernels::DropAxes(all, axes);
  };
  return CheckedOp{{{Dtype::kBool, {}}},
                   Sink(compute),
                   SaturatingMultiply(CountOf(shape), 8)};
}

absl::StatusOr<CheckedOp> CheckNanToNum(const v1::NanToNum& op,
                                        const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  if (const Dtype dtype = inputs[0].dtype; IsInexact(dtype)) {
    for (const double number : {op.nan(), op.posinf(), op.neginf()}) {
      ABSL_RETURN_IF_ERROR(kernels::CheckUnchanged(Scalar(number), dtype));
    }
  }
  return CheckedOp{{inputs[0]},
                   Link([&op](absl::Span<Expression> operands, Alarm) {
                     return NanToNum(op, std::move(operands[0]));
                   })};
}

absl::Status DifferentiateNanToNum(Backward& b) {
  b.Give(0, Where(Apply("isfinite", {b.input(0)}), b.gradient(), 0));
  return absl::OkStatus();
}

}  // namespace

OpDefs InexactOps() {
  return {
      Declare(&v1::Step::isclose,
              {.signatures = {"isclose(a, b, rtol, atol, equal_nan)"},
               .check = CheckIsClose,
               .batch = BatchElementwise}),
      Declare(&v1::Step::allclose,
              {.signatures = {"allclose(a, b, rtol, atol, equal_nan)"},
               .check = CheckAllClose}),
      Declare(&v1::Step::nan_to_num,
              {.signatures = {"nan_to_num(x, nan, posinf, neginf)"},
               .check = CheckNanToNum,
               .gradient = DifferentiateNanToNum,
               .batch = BatchElementwise}),
  };
}

}  // namespace tensord::ops
