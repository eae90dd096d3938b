#include "core/ops/reductions.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <utility>

#include "core/kernels/reduce/conditioning.h"
#include "core/kernels/reduce/moments.h"
#include "core/kernels/reduce/reduce.h"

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
  kernels::Expression Converted(const kernels::Expression& x) const {
    return kernels::Cast(x, dtype, context.alarm());
  }

  absl::StatusOr<Tensor> Run(kernels::Fold fold, kernels::Expression x) const {
    return kernels::Reduce(context, fold, std::move(x), axes);
  }

  absl::StatusOr<Tensor> Finish(kernels::Expression result) const {
    return kernels::Evaluate(context, kernels::Cast(std::move(result), dtype));
  }
};

// Divides in double precision, where any count is exact, and part by part.
kernels::Expression Divided(const Tensor& sum, double divisor) {
  if (!IsComplex(sum.dtype())) return kernels::Cast(sum, Dtype::kF64) / divisor;
  const kernels::Expression wide = kernels::Cast(sum, Dtype::kC128);
  return kernels::Call("complex", {kernels::Call("real", {wide}) / divisor,
                                   kernels::Call("imag", {wide}) / divisor});
}

template <kernels::Fold kFold>
absl::StatusOr<Tensor> Folded(const Reduction& r,
                              const kernels::Expression& x) {
  return r.Run(kFold, r.Converted(x));
}

template <kernels::Fold kFold>
absl::StatusOr<Tensor> Position(const Reduction& r,
                                const kernels::Expression& x) {
  return kernels::ArgReduce(r.context, kFold, x, r.axes);
}

absl::StatusOr<Tensor> CountNonzero(const Reduction& r,
                                    const kernels::Expression& x) {
  return r.Run(kernels::Fold::kSum,
               kernels::Cast(kernels::Cast(x, Dtype::kBool), r.dtype));
}

absl::StatusOr<Tensor> Mean(const Reduction& r, const kernels::Expression& x) {
  ABSL_ASSIGN_OR_RETURN(
      const Tensor sum,
      r.Run(kernels::Fold::kSum,
            kernels::Cast(r.Converted(x), ComputeDtype(r.dtype))));
  if (IsInexact(r.dtype)) return r.Finish(Divided(sum, r.count));
  // Truncated, as by a cast, but without passing through f64.
  const kernels::Expression wide =
      kernels::Cast(sum, AccumulatorDtype(r.dtype));
  const kernels::Expression size =
      kernels::Cast(kernels::Call("abs", {wide}), Dtype::kU64);
  const kernels::Expression quotient = kernels::Call(
      "floor_divide", {size, Scalar(static_cast<int64_t>(r.count))});
  return r.Finish(kernels::Cast(quotient, wide.dtype()) *
                  kernels::Call("sign", {wide}));
}

// The real `x` in the dtype to compute its spread in. f64 cannot hold all
// 64-bit integers, so of those it gets only the distance from the least.
absl::StatusOr<kernels::Expression> ForSpread(const Reduction& r,
                                              const kernels::Expression& x) {
  if (!IsInteger(x.dtype()) || SizeOf(x.dtype()) < 8) {
    return kernels::Cast(x, ComputeDtype(MeanDtype(x.dtype())));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor least, r.Run(kernels::Fold::kMin, x));
  return kernels::Cast(kernels::Cast(x - least, Dtype::kU64), Dtype::kF64);
}

// The variance, or with `root` the standard deviation, as f64.
absl::StatusOr<kernels::Expression> WideVariance(const Reduction& r,
                                                 const kernels::Expression& x,
                                                 bool root) {
  if (IsComplex(x.dtype())) {
    ABSL_ASSIGN_OR_RETURN(const kernels::Expression real,
                          WideVariance(r, kernels::Call("real", {x}), root));
    ABSL_ASSIGN_OR_RETURN(const kernels::Expression imag,
                          WideVariance(r, kernels::Call("imag", {x}), root));
    return kernels::Call(root ? "hypot" : "add", {real, imag});
  }
  ABSL_ASSIGN_OR_RETURN(const kernels::Expression elements, ForSpread(r, x));
  ABSL_ASSIGN_OR_RETURN(const kernels::Spread spread,
                        kernels::SpreadOf(r.context, elements, r.axes,
                                          kernels::kMostOffsetForVariance));
  const double freedom = r.count - r.correction;
  const kernels::Expression variance =
      Divided(spread.squares, freedom > 0 && r.count > 0
                                  ? freedom
                                  : std::numeric_limits<double>::quiet_NaN());
  return spread.units.Multiply(root ? kernels::Call("sqrt", {variance})
                                    : spread.units.Multiply(variance));
}

template <bool kRoot>
absl::StatusOr<Tensor> Variance(const Reduction& r,
                                const kernels::Expression& x) {
  ABSL_ASSIGN_OR_RETURN(kernels::Expression variance,
                        WideVariance(r, x, kRoot));
  return r.Finish(std::move(variance));
}

absl::StatusOr<Tensor> LogSumExp(const Reduction& r,
                                 const kernels::Expression& input) {
  const kernels::Expression x = kernels::Cast(input, ComputeDtype(r.dtype));
  ABSL_ASSIGN_OR_RETURN(const Tensor max, r.Run(kernels::Fold::kMax, x));
  // Subtracting an infinite maximum would give NaN where the answer is that
  // infinity.
  ABSL_ASSIGN_OR_RETURN(
      const Tensor shift,
      kernels::Evaluate(
          r.context,
          kernels::Call("where", {kernels::Call("isfinite", {max}), max, 0})));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor sum,
      r.Run(kernels::Fold::kSum, kernels::Call("exp", {x - shift})));
  return r.Finish(kernels::Call("log", {sum}) + shift);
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
  absl::StatusOr<Tensor> (*compute)(const Reduction&,
                                    const kernels::Expression&);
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

}  // namespace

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
          absl::Span<kernels::Expression> operands) -> absl::StatusOr<Tensor> {
    const Reduction reduction = {context, axes, dtype,
                                 static_cast<double>(count), op.correction()};
    ABSL_ASSIGN_OR_RETURN(Tensor reduced, row->compute(reduction, operands[0]));
    if (op.keepdims()) return reduced;
    return kernels::DropAxes(reduced, axes);
  };
  return CheckedOp{{std::move(result)}, Sink(std::move(compute))};
}

}  // namespace tensord::ops
