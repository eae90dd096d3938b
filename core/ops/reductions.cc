// Ops that summarise the elements along some axes.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/kernels/reduce/conditioning.h"
#include "core/kernels/reduce/moments.h"
#include "core/kernels/reduce/reduce.h"
#include "core/ops/families.h"
#include "core/ops/reduction_terms.h"
#include "core/ops/scans.h"

namespace tensord::ops {
namespace {

// What a reduction works with. Its result keeps the axes, with extent 1.
struct Reduction {
  const Context& context;
  const Axes& axes;
  Dtype dtype;  // Of the result.
  double count;
  double correction;

  // The input in the result's dtype, which the step may have chosen.
  Expression Converted(const Expression& x) const {
    return Cast(x, dtype, context.alarm());
  }

  absl::StatusOr<Tensor> Run(kernels::Fold fold, Expression x) const {
    return kernels::Reduce(context, fold, std::move(x), axes);
  }

  absl::StatusOr<Tensor> Finish(Expression result) const {
    return Evaluate(context, Cast(std::move(result), dtype));
  }
};

// Divides in double precision, where any count is exact, and part by part.
Expression Divided(const Tensor& sum, double divisor) {
  if (!IsComplex(sum.dtype())) return Cast(sum, Dtype::kF64) / divisor;
  const Expression wide = Cast(sum, Dtype::kC128);
  return Call("complex",
              {Call("real", {wide}) / divisor, Call("imag", {wide}) / divisor});
}

template <kernels::Fold kFold>
absl::StatusOr<Tensor> Folded(const Reduction& r, const Expression& x) {
  return r.Run(kFold, r.Converted(x));
}

template <kernels::Fold kFold>
absl::StatusOr<Tensor> Position(const Reduction& r, const Expression& x) {
  return kernels::ArgReduce(r.context, kFold, x, r.axes);
}

absl::StatusOr<Tensor> CountNonzero(const Reduction& r, const Expression& x) {
  return r.Run(kernels::Fold::kSum, Cast(Cast(x, Dtype::kBool), r.dtype));
}

absl::StatusOr<Tensor> Mean(const Reduction& r, const Expression& x) {
  ABSL_ASSIGN_OR_RETURN(
      const Tensor sum,
      r.Run(kernels::Fold::kSum, Cast(r.Converted(x), ComputeDtype(r.dtype))));
  if (IsInexact(r.dtype)) return r.Finish(Divided(sum, r.count));
  // Truncated, as by a cast, but without passing through f64.
  const Expression wide = Cast(sum, AccumulatorDtype(r.dtype));
  const Expression size = Cast(Call("abs", {wide}), Dtype::kU64);
  const Expression quotient =
      Call("floor_divide", {size, Scalar(static_cast<int64_t>(r.count))});
  return r.Finish(Cast(quotient, wide.dtype()) * Call("sign", {wide}));
}

// The real `x` in the dtype to compute its spread in. f64 cannot hold all
// 64-bit integers, so of those it gets only the distance from the least.
absl::StatusOr<Expression> ForSpread(const Reduction& r, const Expression& x) {
  if (!IsInteger(x.dtype()) || SizeOf(x.dtype()) < 8) {
    return Cast(x, ComputeDtype(MeanDtype(x.dtype())));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor least, r.Run(kernels::Fold::kMin, x));
  return Cast(Cast(x - least, Dtype::kU64), Dtype::kF64);
}

// The variance, or with `root` the standard deviation, as f64.
absl::StatusOr<Expression> WideVariance(const Reduction& r, const Expression& x,
                                        bool root) {
  if (IsComplex(x.dtype())) {
    ABSL_ASSIGN_OR_RETURN(const Expression real,
                          WideVariance(r, Call("real", {x}), root));
    ABSL_ASSIGN_OR_RETURN(const Expression imag,
                          WideVariance(r, Call("imag", {x}), root));
    return root ? Call("hypot", {real, imag}) : real + imag;
  }
  ABSL_ASSIGN_OR_RETURN(const Expression elements, ForSpread(r, x));
  ABSL_ASSIGN_OR_RETURN(const kernels::Spread spread,
                        kernels::SpreadOf(r.context, elements, r.axes,
                                          kernels::kMostOffsetForVariance));
  const double freedom = r.count - r.correction;
  const Expression variance =
      Divided(spread.squares, freedom > 0 && r.count > 0
                                  ? freedom
                                  : std::numeric_limits<double>::quiet_NaN());
  return spread.units.Multiply(root ? Call("sqrt", {variance})
                                    : spread.units.Multiply(variance));
}

template <bool kRoot>
absl::StatusOr<Tensor> Variance(const Reduction& r, const Expression& x) {
  ABSL_ASSIGN_OR_RETURN(Expression variance, WideVariance(r, x, kRoot));
  return r.Finish(std::move(variance));
}

absl::StatusOr<Tensor> LogSumExp(const Reduction& r, const Expression& input) {
  const Expression x = Cast(input, ComputeDtype(r.dtype));
  ABSL_ASSIGN_OR_RETURN(const Tensor max, r.Run(kernels::Fold::kMax, x));
  // Subtracting an infinite maximum would give NaN where the answer is that
  // infinity.
  ABSL_ASSIGN_OR_RETURN(
      const Tensor shift,
      Evaluate(r.context, Call("where", {Call("isfinite", {max}), max, 0})));
  ABSL_ASSIGN_OR_RETURN(const Tensor sum,
                        r.Run(kernels::Fold::kSum, Call("exp", {x - shift})));
  return r.Finish(Call("log", {sum}) + shift);
}

enum Traits {
  kNone = 0,
  kTakesDtype = 1,     // The step may choose the result's dtype.
  kNeedsOrder = 2,     // It refuses complex numbers.
  kNeedsElements = 4,  // It has no value over no elements.
};

struct Row {
  v1::Reduce::Function function;
  Dtype (*result)(Dtype input);
  int traits;
  absl::StatusOr<Tensor> (*compute)(const Reduction&, const Expression&);
};

constexpr Dtype Same(Dtype dtype) { return dtype; }
constexpr Dtype RealMean(Dtype dtype) { return RealDtype(MeanDtype(dtype)); }
template <Dtype kDtype>
constexpr Dtype Always(Dtype) {
  return kDtype;
}

constexpr int kExtreme = kNeedsOrder | kNeedsElements;

// clang-format off
constexpr Row kRows[] = {
    {v1::Reduce::FUNCTION_SUM,           AccumulatorDtype,             kTakesDtype, Folded<kernels::Fold::kSum>},
    {v1::Reduce::FUNCTION_PROD,          AccumulatorDtype,             kTakesDtype, Folded<kernels::Fold::kProduct>},
    {v1::Reduce::FUNCTION_MEAN,          MeanDtype,            kTakesDtype, Mean},
    {v1::Reduce::FUNCTION_VAR,           RealMean,             kNone,       Variance<false>},
    {v1::Reduce::FUNCTION_STD,           RealMean,             kNone,       Variance<true>},
    {v1::Reduce::FUNCTION_MIN,           Same,                 kExtreme,    Folded<kernels::Fold::kMin>},
    {v1::Reduce::FUNCTION_MAX,           Same,                 kExtreme,    Folded<kernels::Fold::kMax>},
    {v1::Reduce::FUNCTION_ALL,           Always<Dtype::kBool>, kNone,       Folded<kernels::Fold::kMin>},
    {v1::Reduce::FUNCTION_ANY,           Always<Dtype::kBool>, kNone,       Folded<kernels::Fold::kMax>},
    {v1::Reduce::FUNCTION_COUNT_NONZERO, Always<Dtype::kI64>,  kNone,       CountNonzero},
    {v1::Reduce::FUNCTION_ARGMIN,        Always<Dtype::kI64>,  kExtreme,    Position<kernels::Fold::kMin>},
    {v1::Reduce::FUNCTION_ARGMAX,        Always<Dtype::kI64>,  kExtreme,    Position<kernels::Fold::kMax>},
    {v1::Reduce::FUNCTION_LOGSUMEXP,     MeanDtype,            kNeedsOrder, LogSumExp},
};
// clang-format on

absl::StatusOr<Dtype> ResultDtype(const v1::Reduce& op, const Row& row,
                                  const Inputs& inputs) {
  if ((row.traits & kNeedsOrder) && IsComplex(inputs[0].dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "complex numbers have no order: ", inputs.Describe());
  }
  if (op.dtype() == v1::DTYPE_UNSPECIFIED) return row.result(inputs[0].dtype);
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FromProto(op.dtype()));
  if (!(row.traits & kTakesDtype))
    return Error(Reason::kInvalidArgument, "it takes no dtype");
  if (dtype == Dtype::kBool) {
    return Error(Reason::kDtypeUnsupported,
                 "there is no arithmetic in bool; use any or all");
  }
  return dtype;
}

absl::StatusOr<CheckedOp> CheckReduce(const v1::Reduce& op,
                                      const Inputs& inputs) {
  const Row* row = std::ranges::find(kRows, op.function(), &Row::function);
  if (row == std::end(kRows))
    return UnknownEnumValue("function", op.function());
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  const TensorType& x = inputs[0];
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, ResultDtype(op, *row, inputs));
  ABSL_ASSIGN_OR_RETURN(Axes axes,
                        AxesOrAll(op.has_axis(), op.axis(), x.rank()));
  int64_t count = 1;
  for (const int axis : axes) count *= x.shape[axis];
  if (count == 0 && (row->traits & kNeedsElements)) {
    return Error(Reason::kInvalidArgument,
                 "there is no extreme of no elements: ", inputs.Describe());
  }
  TensorType result = {dtype,
                       kernels::ReducedShape(x.shape, axes, op.keepdims())};
  auto compute =
      [&op, row, dtype, count, axes = std::move(axes)](
          const Context& context,
          absl::Span<Expression> operands) -> absl::StatusOr<Tensor> {
    const Reduction reduction = {context, axes, dtype,
                                 static_cast<double>(count), op.correction()};
    ABSL_ASSIGN_OR_RETURN(Tensor reduced, row->compute(reduction, operands[0]));
    if (op.keepdims()) return reduced;
    return kernels::DropAxes(reduced, axes);
  };
  return CheckedOp{{std::move(result)}, Sink(std::move(compute))};
}

// For each element, the product of the others. Dividing would fail at zeros.
Term ProductsOfOthers(const ReductionTerms& r, const Shape& shape) {
  Axes order = r.axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(r.axes, axis) == 0) order.push_back(axis);
  }
  Axes back(order.size());
  Shape permuted;
  for (int i = 0; i < std::ssize(order); ++i) {
    back[order[i]] = i;
    permuted.push_back(shape[order[i]]);
  }
  const Term columns = Reshape(Permute(r.x, order), {r.count, CountOf(r.kept)});
  const Term products =
      ProductsBefore(columns, 0) * Flip(ProductsBefore(Flip(columns, 0), 0), 0);
  return Permute(Reshape(products, permuted), back);
}

absl::Status DifferentiateReduce(const v1::Reduce& op, Backward& b) {
  ABSL_ASSIGN_OR_RETURN(Axes axes,
                        AxesOrAll(op.has_axis(), op.axis(), b.input(0).rank()));
  const ReductionTerms r(b, std::move(axes));
  const double freedom = r.count > op.correction()
                             ? r.count - op.correction()
                             : std::numeric_limits<double>::quiet_NaN();
  switch (op.function()) {
    case v1::Reduce::FUNCTION_SUM:
      b.Give(0, r.g);
      break;
    case v1::Reduce::FUNCTION_MEAN:
      b.Give(0, r.g / r.count);
      break;
    case v1::Reduce::FUNCTION_PROD:
      b.Give(0, r.g * ProductsOfOthers(r, b.input(0).shape()));
      break;
    case v1::Reduce::FUNCTION_VAR:
      b.Give(0, r.Deviations() * (r.g * (2 / freedom)));
      break;
    case v1::Reduce::FUNCTION_STD:
      b.Give(0, r.OverResult(r.Deviations()) * (r.g / freedom));
      break;
    case v1::Reduce::FUNCTION_MIN:
    case v1::Reduce::FUNCTION_MAX:
      b.Give(0, r.Shared(r.x));
      break;
    case v1::Reduce::FUNCTION_LOGSUMEXP: {
      // They would sum to 1 but for the rounding of y, which grows with y.
      const Term shares = Apply("exp", {r.x - r.y});
      b.Give(0, shares * (r.g / Sum(shares, r.axes)));
      break;
    }
    default:
      return NoRuleFor("this function");
  }
  return absl::OkStatus();
}

}  // namespace

OpDefs ReductionOps() {
  return {
      Declare(
          &v1::Step::reduce,
          {.signatures =
               {{v1::Reduce::FUNCTION_SUM, "sum(x, axis, dtype, keepdims)"},
                {v1::Reduce::FUNCTION_PROD, "prod(x, axis, dtype, keepdims)"},
                {v1::Reduce::FUNCTION_MEAN, "mean(x, axis, dtype, keepdims)"},
                {v1::Reduce::FUNCTION_VAR,
                 "var(x, axis, correction, keepdims)"},
                {v1::Reduce::FUNCTION_STD,
                 "std(x, axis, correction, keepdims)"},
                {v1::Reduce::FUNCTION_MIN, "min(x, axis, keepdims)"},
                {v1::Reduce::FUNCTION_MAX, "max(x, axis, keepdims)"},
                {v1::Reduce::FUNCTION_ALL, "all(x, axis, keepdims)"},
                {v1::Reduce::FUNCTION_ANY, "any(x, axis, keepdims)"},
                {v1::Reduce::FUNCTION_COUNT_NONZERO,
                 "count_nonzero(x, axis, keepdims)"},
                {v1::Reduce::FUNCTION_ARGMIN, "argmin(x, axis, keepdims)"},
                {v1::Reduce::FUNCTION_ARGMAX, "argmax(x, axis, keepdims)"},
                {v1::Reduce::FUNCTION_LOGSUMEXP,
                 "logsumexp(x, axis, keepdims)"}},
           .check = CheckReduce,
           .gradient = DifferentiateReduce,
           .batch = BatchOverAxes<v1::Reduce>}),
  };
}

}  // namespace tensord::ops
