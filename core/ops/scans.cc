#include "core/ops/scans.h"

#include <algorithm>
#include <utility>

#include "core/kernels/reduce/scan.h"
#include "core/ops/families.h"

namespace tensord::ops {
namespace {

Term Cumulative(v1::Scan::Function function, const Term& x, int axis,
                bool include_initial) {
  v1::Step step;
  step.mutable_scan()->set_function(function);
  step.mutable_scan()->set_axis(axis);
  step.mutable_scan()->set_include_initial(include_initial);
  return x.backward()->Emit(std::move(step), {x});
}

absl::StatusOr<kernels::Fold> FoldOf(v1::Scan::Function function) {
  switch (function) {
    case v1::Scan::FUNCTION_CUMULATIVE_SUM:
      return kernels::Fold::kSum;
    case v1::Scan::FUNCTION_CUMULATIVE_PROD:
      return kernels::Fold::kProduct;
    case v1::Scan::FUNCTION_CUMULATIVE_MIN:
      return kernels::Fold::kMin;
    case v1::Scan::FUNCTION_CUMULATIVE_MAX:
      return kernels::Fold::kMax;
    default:
      return UnknownEnumValue("function", function);
  }
}

bool IsExtreme(const v1::Scan& op) {
  return op.function() == v1::Scan::FUNCTION_CUMULATIVE_MIN ||
         op.function() == v1::Scan::FUNCTION_CUMULATIVE_MAX;
}

absl::StatusOr<Dtype> TotalDtype(const v1::Scan& op, const Inputs& inputs) {
  const Dtype given = inputs[0].dtype;
  ABSL_ASSIGN_OR_RETURN(
      const Dtype dtype,
      FromProto(op.dtype(), IsExtreme(op) ? given : AccumulatorDtype(given)));
  if (!IsExtreme(op) && dtype == Dtype::kBool)
    return Error(Reason::kDtypeUnsupported, "there is no arithmetic in bool");
  if (IsExtreme(op) && IsComplex(dtype))
    return Error(Reason::kDtypeUnsupported, "complex numbers have no order");
  return dtype;
}

absl::StatusOr<CheckedOp> CheckScan(const v1::Scan& op, const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const kernels::Fold fold, FoldOf(op.function()));
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  TensorType result = inputs[0];
  if (!op.has_axis() && result.rank() > 1) {
    return Error(Reason::kInvalidArgument, "an axis must be given, since ",
                 inputs.Describe());
  }
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.axis(), result.rank()));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, TotalDtype(op, inputs));
  result.dtype = dtype;
  if (op.include_initial()) ++result.shape[axis];
  return CheckedOp{
      {std::move(result)},
      Sink([=, &op](const Context& context, absl::Span<Expression> operands) {
        return kernels::Scan(
            context, fold, Cast(std::move(operands[0]), dtype, context.alarm()),
            axis, op.include_initial());
      })};
}

// For each running extreme of `x`, the row-major position of the last element
// so far that equals it.
Term SourcesOf(Backward& b, const Term& x, const Term& extremes, int axis) {
  const Term is_source =
      Apply("logical_or", {Apply("equal", {x, extremes}), Apply("isnan", {x})});
  return Cumulative(v1::Scan::FUNCTION_CUMULATIVE_MAX,
                    Where(is_source, b.Iota(x.shape()), 0), axis, false);
}

absl::Status DifferentiateScan(const v1::Scan& op, Backward& b) {
  const Term x = Cast(b.input(0), ComputeDtype(b.output().dtype()));
  ABSL_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(op.axis(), b.input(0).rank()));
  const int64_t length = b.input(0).shape()[axis];
  Term sums = b.gradient();
  if (op.include_initial()) sums = Slice(sums, axis, 1, length + 1);
  if (IsExtreme(op)) {
    const int64_t first = op.include_initial() ? 1 : 0;
    const Term y = Slice(b.output(), axis, first, first + length);
    const Term sources = SourcesOf(b, Cast(b.input(0), y.dtype()), y, axis);
    b.Give(0, Scatter(x.shape(), sources, sums));
    return absl::OkStatus();
  }
  if (op.function() == v1::Scan::FUNCTION_CUMULATIVE_SUM) {
    b.Give(0, Flip(Cumulative(op.function(), Flip(sums, axis), axis, false),
                   axis));
    return absl::OkStatus();
  }
  // s[i] = g[i] + x[i + 1] * s[i + 1], solved by doubling the distance, which
  // needs no division and so is right at zeros.
  sums = Cast(sums, x.dtype());
  Term factors = Slice(x, axis, 1, length);
  for (int64_t distance = 1; distance < length; distance *= 2) {
    sums = sums + Pad(factors * Slice(sums, axis, distance, length), axis, 0,
                      distance);
    factors = Slice(factors, axis, 0, -distance) *
              Slice(factors, axis, distance, length);
  }
  b.Give(0, sums * ProductsBefore(x, axis));
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckDiff(const v1::Diff& op, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  TensorType result = inputs[0];
  ABSL_ASSIGN_OR_RETURN(
      const int axis,
      ResolveAxis(op.has_axis() ? op.axis() : -1, result.rank()));
  int64_t times = 1;
  if (op.has_n()) {
    ABSL_ASSIGN_OR_RETURN(times, inputs.Resolve(op.n()));
  }
  if (times < 0)
    return Error(Reason::kInvalidArgument, "n is ", times,
                 ", but may not be negative");
  result.shape[axis] = std::max<int64_t>(result.shape[axis] - times, 0);
  const int64_t cost =
      SaturatingMultiply(inputs[0].count(), SaturatingMultiply(times, 3));
  auto compute = [=](const Context& context,
                     absl::Span<Tensor> operands) -> absl::StatusOr<Tensors> {
    if (result.count() == 0)
      return OneResult(Tensor::Allocate(context, result.dtype, result.shape));
    Tensor x = std::move(operands[0]);
    kernels::FunctionName difference = "subtract";
    if (x.dtype() == Dtype::kBool) difference = "not_equal";
    for (int64_t i = 0; i < times; ++i) {
      const int64_t length = x.shape()[axis] - 1;
      ABSL_ASSIGN_OR_RETURN(
          x, Evaluate(context,
                      Call(difference,
                           {x.View(x.layout().Sliced(axis, 1, length)),
                            x.View(x.layout().Sliced(axis, 0, length))})));
    }
    return OneResult(std::move(x));
  };
  return CheckedOp{{result}, Kernel(std::move(compute)), cost};
}

absl::Status DifferentiateDiff(const v1::Diff& op, Backward& b) {
  ABSL_ASSIGN_OR_RETURN(
      const int axis,
      ResolveAxis(op.has_axis() ? op.axis() : -1, b.input(0).rank()));
  const int64_t times = b.input(0).shape()[axis] - b.output().shape()[axis];
  const Term differences = b.Again({Pad(b.gradient(), axis, times, times)});
  b.Give(0, times % 2 == 0 ? differences : -differences);
  return absl::OkStatus();
}

}  // namespace

Term ProductsBefore(const Term& x, int axis) {
  return Slice(Cumulative(v1::Scan::FUNCTION_CUMULATIVE_PROD, x, axis, true),
               axis, 0, -1);
}

OpDefs ScanOps() {
  return {
      Declare(
          &v1::Step::scan,
          {.signatures = {{v1::Scan::FUNCTION_CUMULATIVE_SUM,
                           "cumulative_sum(x, axis, dtype, include_initial)"},
                          {v1::Scan::FUNCTION_CUMULATIVE_PROD,
                           "cumulative_prod(x, axis, dtype, include_initial)"},
                          {v1::Scan::FUNCTION_CUMULATIVE_MIN,
                           "cumulative_min(x, axis, dtype, include_initial)"},
                          {v1::Scan::FUNCTION_CUMULATIVE_MAX,
                           "cumulative_max(x, axis, dtype, include_initial)"}},
           .check = CheckScan,
           .gradient = DifferentiateScan,
           .batch = BatchAlongAxis<v1::Scan, 0>}),
      Declare(&v1::Step::diff, {.signatures = {"diff(x, axis, n)"},
                                .check = CheckDiff,
                                .gradient = DifferentiateDiff,
                                .batch = BatchAlongAxis<v1::Diff, -1>}),
  };
}

}  // namespace tensord::ops
