#include "core/ops/scans.h"

#include <algorithm>
#include <utility>

#include "core/kernels/reduce/scan.h"

namespace tensord::ops {

absl::StatusOr<CheckedOp> CheckScan(const v1::Scan& op, const Inputs& inputs) {
  const bool sum = op.function() == v1::Scan::FUNCTION_CUMULATIVE_SUM;
  if (!sum && op.function() != v1::Scan::FUNCTION_CUMULATIVE_PROD) {
    return UnknownEnumValue("function", op.function());
  }
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  TensorType result = inputs[0];
  if (!op.has_axis() && result.rank() > 1) {
    return Error(Reason::kInvalidArgument, "an axis must be given, since ",
                 inputs.Describe());
  }
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.axis(), result.rank()));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype,
                        FromProto(op.dtype(), AccumulatorDtype(result.dtype)));
  if (dtype == Dtype::kBool) {
    return Error(Reason::kDtypeUnsupported, "there is no arithmetic in bool");
  }
  result.dtype = dtype;
  if (op.include_initial()) ++result.shape[axis];
  return CheckedOp{
      {std::move(result)},
      Sink([=, &op](const Context& context,
                    absl::Span<kernels::Expression> operands) {
        return kernels::Scan(
            context, sum ? kernels::Fold::kSum : kernels::Fold::kProduct,
            kernels::Cast(std::move(operands[0]), dtype, context.alarm()), axis,
            op.include_initial());
      })};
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
    for (int64_t i = 0; i < times; ++i) {
      const int64_t length = x.shape()[axis] - 1;
      ABSL_ASSIGN_OR_RETURN(
          x,
          kernels::Evaluate(
              context, kernels::Call(
                           x.dtype() == Dtype::kBool ? "not_equal" : "subtract",
                           {x.View(x.layout().Sliced(axis, 1, length)),
                            x.View(x.layout().Sliced(axis, 0, length))})));
    }
    return OneResult(std::move(x));
  };
  return CheckedOp{{result}, Kernel(std::move(compute)), cost};
}

}  // namespace tensord::ops
