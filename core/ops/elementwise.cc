#include "core/ops/elementwise.h"

#include <array>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "core/kernels/elementwise/fitting.h"
#include "core/kernels/elementwise/function.h"
#include "core/kernels/reduce/reduce.h"

namespace tensord {
namespace {

// The enum's values find their functions by name, so there is no list to keep
// here.
const Function* FunctionOf(v1::Elementwise::Function value) {
  static const absl::NoDestructor<std::vector<std::string>> names([] {
    std::vector<std::string> list;
    for (int number = 0; number <= v1::Elementwise::Function_MAX; ++number) {
      list.push_back(absl::AsciiStrToLower(absl::StripPrefix(
          v1::Elementwise::Function_Name(number), "FUNCTION_")));
    }
    return list;
  }());
  return v1::Elementwise::Function_IsValid(value)
             ? FindFunction((*names)[value])
             : nullptr;
}

absl::StatusOr<Shape> BroadcastInputs(const Inputs& inputs) {
  Shape shape = inputs[0].shape;
  for (int i = 1; i < inputs.size(); ++i) {
    if (BroadcastsTo(inputs[i].shape, shape)) continue;
    absl::StatusOr<Shape> both = BroadcastShapes(shape, inputs[i].shape);
    if (!both.ok() &&
        ReasonOf(both.status()) == ReasonName(Reason::kShapeMismatch)) {
      return Error(Reason::kShapeMismatch,
                   "the shapes do not broadcast: ", inputs.Describe());
    }
    ABSL_ASSIGN_OR_RETURN(shape, std::move(both));
  }
  return shape;
}

// a - b as f64, for integers that f64 need not hold. It does hold their upper
// bits, and their lower ones.
Expression IntegerDifference(const Expression& a, const Expression& b) {
  const auto parts = [](const Expression& integer) {
    const Expression wide = Cast(integer, SumDtype(integer.dtype()));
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
  const std::array arguments = {Argument{a.dtype(), a.scalar()},
                                Argument{b.dtype(), b.scalar()}};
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
  Expression result = Call("where", {Call("isnan", {x}), op.nan(), x});
  result = Call("where", {Call("equal", {x, kInfinity}),
                          op.has_posinf() ? op.posinf() : highest, result});
  return Call("where", {Call("equal", {x, -kInfinity}),
                        op.has_neginf() ? op.neginf() : -highest, result});
}

}  // namespace

absl::StatusOr<CheckedOp> CheckElementwise(const v1::Elementwise& op,
                                           const Inputs& inputs) {
  const Function* function = FunctionOf(op.function());
  if (function == nullptr) return UnknownEnumValue("function", op.function());
  ABSL_RETURN_IF_ERROR(inputs.Expect(function->arity()));
  std::array<Argument, kMaxArity> arguments;
  for (int i = 0; i < inputs.size(); ++i)
    arguments[i] = {inputs[i].dtype, inputs.weak(i)};
  const absl::StatusOr<Signature> signature =
      function->Resolve(absl::MakeConstSpan(arguments.data(), inputs.size()));
  if (!signature.ok())
    return WithPrefix(signature.status(),
                      absl::StrCat(inputs.Describe(), ": "));
  ABSL_ASSIGN_OR_RETURN(Shape shape, BroadcastInputs(inputs));
  return CheckedOp{
      {{signature->result, std::move(shape)}},
      Link([function](absl::Span<Expression> operands, Alarm alarm) {
        return Call(*function, operands, alarm);
      })};
}

absl::StatusOr<CheckedOp> CheckCast(const v1::Cast& op, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FromProto(op.dtype()));
  CheckedOp checked{{{dtype, inputs[0].shape}},
                    Link([dtype](absl::Span<Expression> operands, Alarm alarm) {
                      return Cast(std::move(operands[0]), dtype, alarm);
                    })};
  return checked;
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
    ABSL_ASSIGN_OR_RETURN(const Tensor all,
                          Reduce(context, Fold::kMin, close, axes));
    return DropAxes(all, axes);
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
      ABSL_RETURN_IF_ERROR(CheckUnchanged(Scalar(number), dtype));
    }
  }
  return CheckedOp{{inputs[0]},
                   Link([&op](absl::Span<Expression> operands, Alarm) {
                     return NanToNum(op, std::move(operands[0]));
                   })};
}

}  // namespace tensord
