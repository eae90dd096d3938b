// Convolutions and their transposes.

#include "core/kernels/nn/convolution.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/kernels/matmul/matmul.h"
#include "core/ops/families.h"
#include "core/ops/nn/operands.h"

namespace tensord::ops {
namespace {

using Op = v1::Convolution;

bool IsTransposed(const Op& op) {
  return op.function() >= Op::FUNCTION_CONV_TRANSPOSE1D;
}

// Completes a window that has its kernel, stride, padding and dilation.
absl::Status FitWindow(const Op& op, int64_t extent, int64_t output_padding,
                       kernels::Window& window) {
  if (extent == 0 || window.kernel == 0) {
    return Error(Reason::kShapeMismatch, "a spatial axis is empty");
  }
  const int64_t reach = SaturatingMultiply(window.dilation, window.kernel - 1);
  if (IsTransposed(op)) {
    if (output_padding >= std::max(window.stride, window.dilation)) {
      return Error(Reason::kInvalidArgument,
                   "output_padding must be below the stride or the dilation");
    }
    window.output = extent;
    window.input = SaturatingAdd(SaturatingMultiply(extent - 1, window.stride),
                                 SaturatingAdd(reach, output_padding + 1)) -
                   2 * window.padding;
    if (window.input > 0) return absl::OkStatus();
    return Error(Reason::kShapeMismatch, "the padding leaves no result");
  }
  window.input = extent;
  if (op.same_padding()) {
    if (window.stride != 1) {
      return Error(Reason::kInvalidArgument,
                   "same padding takes a stride of 1");
    }
    window.padding = reach / 2;
    window.output = extent;
    return Validate({reach});
  }
  if (reach >= extent + 2 * window.padding) {
    return Error(Reason::kShapeMismatch,
                 "the kernel is larger than the padded input");
  }
  window.output = (extent + 2 * window.padding - reach - 1) / window.stride + 1;
  return absl::OkStatus();
}

// For a transpose, the shape of the convolution that it is the transpose of.
absl::StatusOr<kernels::ConvolutionShape> ShapeOf(const Op& op, ShapeView input,
                                                  ShapeView weight) {
  const bool transposed = IsTransposed(op);
  const int axes = (op.function() - Op::FUNCTION_CONV1D) % 3 + 1;
  const int rank = std::ssize(input);
  if ((rank != axes + 1 && rank != axes + 2) ||
      std::ssize(weight) != axes + 2) {
    return Error(Reason::kShapeMismatch, "the weight must have ", axes + 2,
                 " axes, and the input as many or one fewer");
  }
  kernels::ConvolutionShape shape = {
      .batched = rank == axes + 2,
      .groups = op.has_groups() ? op.groups() : 1,
      .axes = axes};
  if (shape.groups < 1) {
    return Error(Reason::kInvalidArgument, "groups must be at least 1, not ",
                 shape.groups);
  }
  if (shape.batched) shape.batch = input[0];
  shape.outputs = weight[0];
  shape.inputs = SaturatingMultiply(weight[1], shape.groups);
  if (shape.outputs == 0 || shape.inputs == 0 || shape.outputs % shape.groups) {
    return Error(Reason::kShapeMismatch, "the weight's channels do not form ",
                 shape.groups, shape.groups == 1 ? " group" : " equal groups");
  }
  const int64_t channels = transposed ? shape.outputs : shape.inputs;
  if (input[shape.channel_axis()] != channels) {
    return Error(Reason::kShapeMismatch, "the weight takes ", channels,
                 " channels, not ", input[shape.channel_axis()]);
  }
  if (op.same_padding() && (transposed || !op.padding().empty())) {
    return Error(Reason::kInvalidArgument,
                 "same padding takes no other padding, and no transpose");
  }
  if (!transposed && !op.output_padding().empty()) {
    return Error(Reason::kInvalidArgument,
                 "only a transpose takes output_padding");
  }
  ABSL_ASSIGN_OR_RETURN(const Shape stride,
                        PerAxis("stride", op.stride(), axes, 1, 1));
  ABSL_ASSIGN_OR_RETURN(const Shape padding,
                        PerAxis("padding", op.padding(), axes, 0, 0));
  ABSL_ASSIGN_OR_RETURN(const Shape dilation,
                        PerAxis("dilation", op.dilation(), axes, 1, 1));
  ABSL_ASSIGN_OR_RETURN(
      const Shape extra,
      PerAxis("output_padding", op.output_padding(), axes, 0, 0));
  for (int i = 0; i < axes; ++i) {
    kernels::Window& window = shape.windows[3 - axes + i];
    window = {.kernel = weight[2 + i],
              .stride = stride[i],
              .padding = padding[i],
              .dilation = dilation[i]};
    ABSL_RETURN_IF_ERROR(
        FitWindow(op, input[rank - axes + i], extra[i], window));
  }
  ABSL_RETURN_IF_ERROR(Validate(shape.input_shape()));
  ABSL_RETURN_IF_ERROR(Validate(shape.output_shape()));
  return shape;
}

int64_t CostOf(const kernels::ConvolutionShape& shape) {
  // oneDNN may have to generate code first, which takes about a millisecond.
  constexpr int64_t kLeast = 1 << 20;
  return std::max(
      SaturatingAdd(kernels::MatmulCost(shape.output_shape(), shape.inner()),
                    kernels::MatmulCost(shape.input_shape(), shape.taps())),
      kLeast);
}

absl::StatusOr<CheckedOp> CheckConvolution(const Op& op, const Inputs& inputs) {
  if (op.function() == 0 || !Op::Function_IsValid(op.function())) {
    return UnknownEnumValue("function", op.function());
  }
  ABSL_RETURN_IF_ERROR(inputs.Expect(2, 3));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FloatDtypeOf(inputs));
  const absl::StatusOr<kernels::ConvolutionShape> checked =
      ShapeOf(op, inputs[0].shape, inputs[1].shape);
  if (!checked.ok()) return NamingInputs(checked.status(), inputs);
  const kernels::ConvolutionShape& shape = *checked;
  ABSL_RETURN_IF_ERROR(
      ExpectParameter(inputs, 2, "the bias",
                      {IsTransposed(op) ? shape.inputs : shape.outputs}));
  const bool transposed = IsTransposed(op);
  return CheckedOp{
      {{dtype, transposed ? shape.input_shape() : shape.output_shape()}},
      Producer([=](const Context& context, absl::Span<Tensor> x) {
        return (transposed ? kernels::ConvolveBack : kernels::Convolve)(
            context, shape, x[0], x[1], x.size() > 2 ? &x[2] : nullptr, dtype);
      }),
      CostOf(shape)};
}

absl::Status DifferentiateConvolution(const Op& op, Backward& b) {
  ABSL_ASSIGN_OR_RETURN(const kernels::ConvolutionShape shape,
                        ShapeOf(op, b.input(0).shape(), b.input(1).shape()));
  const bool transposed = IsTransposed(op);
  GiveComputed(
      b, {0}, CostOf(shape),
      [=](const Context& context, const Tensor& g,
          absl::Span<Tensor> x) -> absl::StatusOr<std::vector<Expression>> {
        ABSL_ASSIGN_OR_RETURN(
            kernels::Deferred sums,
            (transposed ? kernels::Convolve : kernels::ConvolveBack)(
                context, shape, g, x[1], nullptr, g.dtype()));
        return Only(std::move(sums).Finish(context));
      });
  GiveComputed(
      b, {1}, CostOf(shape),
      [=](const Context& context, const Tensor& g, absl::Span<Tensor> x) {
        return Only(
            kernels::CorrelateWindows(context, shape, transposed ? g : x[0],
                                      transposed ? x[0] : g, g.dtype()));
      });
  if (b.input_count() > 2 && b.wants(2)) {
    Axes others = AllAxes(b.gradient().rank());
    others.erase(others.begin() + shape.channel_axis());
    b.Give(2, Reshape(Sum(b.gradient(), others), {-1}));
  }
  return absl::OkStatus();
}

bool BatchConvolution(const Batch& batch) {
  return batch.SparesLast(batch.input(1).rank() - 1);
}

}  // namespace

OpDefs ConvolutionOps() {
  return {
      Declare(
          &v1::Step::convolution,
          {.signatures = {{Op::FUNCTION_CONV1D,
                           "nn.conv1d(input, weight, bias?, stride, padding, "
                           "dilation, groups)"},
                          {Op::FUNCTION_CONV2D,
                           "nn.conv2d(input, weight, bias?, stride, padding, "
                           "dilation, groups)"},
                          {Op::FUNCTION_CONV3D,
                           "nn.conv3d(input, weight, bias?, stride, padding, "
                           "dilation, groups)"},
                          {Op::FUNCTION_CONV_TRANSPOSE1D,
                           "nn.conv_transpose1d(input, weight, bias?, stride, "
                           "padding, output_padding, groups, dilation)"},
                          {Op::FUNCTION_CONV_TRANSPOSE2D,
                           "nn.conv_transpose2d(input, weight, bias?, stride, "
                           "padding, output_padding, groups, dilation)"},
                          {Op::FUNCTION_CONV_TRANSPOSE3D,
                           "nn.conv_transpose3d(input, weight, bias?, stride, "
                           "padding, output_padding, groups, dilation)"}},
           .check = CheckConvolution,
           .gradient = DifferentiateConvolution,
           .batch = BatchConvolution}),
  };
}

}  // namespace tensord::ops
