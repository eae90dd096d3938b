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
kernels::Expression IntegerDifference(const kernels::Expression& a,
                                      const kernels::Expression& b) {
  const auto parts = [](const kernels::Expression& integer) {
    const kernels::Expression wide =
        kernels::Cast(integer, AccumulatorDtype(integer.dtype()));
    const kernels::Expression lower =
        kernels::Call("bitwise_and", {wide, 0xffff});
    return std::pair(kernels::Cast(wide - lower, Dtype::kF64),
                     kernels::Cast(lower, Dtype::kF64));
  };
  const auto [a_upper, a_lower] = parts(a);
  const auto [b_upper, b_lower] = parts(b);
  return (a_upper - b_upper) + (a_lower - b_lower);
}

kernels::Expression IsClose(const v1::Tolerance& op,
                            const kernels::Expression& a,
                            const kernels::Expression& b) {
  // Integers could wrap when subtracted, and halves lose the tolerance.
  const std::array arguments = {kernels::Argument{a.dtype(), a.scalar()},
                                kernels::Argument{b.dtype(), b.scalar()}};
  const Dtype common = MeanDtype(Promote(arguments));
  const kernels::Expression x =
      kernels::Cast(kernels::Cast(a, common), ComputeDtype(common));
  const kernels::Expression y =
      kernels::Cast(kernels::Cast(b, common), ComputeDtype(common));
  const kernels::Expression bound =
      kernels::Call("abs", {y}) * (op.has_rtol() ? op.rtol() : 1e-5) +
      (op.has_atol() ? op.atol() : 1e-8);
  if (IsInteger(a.dtype()) && IsInteger(b.dtype())) {
    const kernels::Expression distance =
        kernels::Call("abs", {IntegerDifference(a, b)});
    return kernels::Call("logical_or",
                         {kernels::Call("less_equal", {distance, bound}),
                          kernels::Call("equal", {a, b})});
  }
  const kernels::Expression near =
      kernels::Call("less_equal", {kernels::Call("abs", {x - y}), bound});
  const kernels::Expression finite = kernels::Call(
      "logical_and",
      {kernels::Call("isfinite", {x}), kernels::Call("isfinite", {y})});
  kernels::Expression close =
      kernels::Call("logical_or", {kernels::Call("logical_and", {near, finite}),
                                   kernels::Call("equal", {x, y})});
  if (!op.equal_nan()) return close;
  return kernels::Call(
      "logical_or",
      {close, kernels::Call("logical_and", {kernels::Call("isnan", {x}),
                                            kernels::Call("isnan", {y})})});
}

kernels::Expression NanToNum(const v1::NanToNum& op, kernels::Expression x) {
  if (IsComplex(x.dtype())) {
    return kernels::Call("complex", {NanToNum(op, kernels::Call("real", {x})),
                                     NanToNum(op, kernels::Call("imag", {x}))});
  }
  if (!IsFloat(x.dtype())) return x;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double highest = FloatLimitsOf(x.dtype()).highest;
  kernels::Expression result =
      kernels::Call("where", {kernels::Call("isnan", {x}), op.nan(), x});
  result =
      kernels::Call("where", {kernels::Call("equal", {x, kInfinity}),
                              op.has_posinf() ? op.posinf() : highest, result});
  return kernels::Call("where",
                       {kernels::Call("equal", {x, -kInfinity}),
                        op.has_neginf() ? op.neginf() : -highest, result});
}

absl::StatusOr<CheckedOp> CheckIsClose(const v1::Tolerance& op,
                                       const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_ASSIGN_OR_RETURN(Shape shape, BroadcastInputs(inputs));
  return CheckedOp{{{Dtype::kBool, std::move(shape)}},
                   Link([&op](absl::Span<kernels::Expression> operands, Alarm) {
                     return IsClose(op, operands[0], operands[1]);
                   })};
}

absl::StatusOr<CheckedOp> CheckAllClose(const v1::Tolerance& op,
                                        const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_ASSIGN_OR_RETURN(const Shape shape, BroadcastInputs(inputs));
  const auto compute =
      [&op](
          const Context& context,
          absl::Span<kernels::Expression> operands) -> absl::StatusOr<Tensor> {
    const kernels::Expression close = IsClose(op, operands[0], operands[1]);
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
                   Link([&op](absl::Span<kernels::Expression> operands, Alarm) {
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
