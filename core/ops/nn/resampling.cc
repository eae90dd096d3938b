// Pooling and interpolation.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/numeric/int128.h"
#include "core/kernels/nn/resample.h"
#include "core/kernels/nn/windows.h"
#include "core/ops/families.h"
#include "core/ops/nn/operands.h"
#include "core/runtime/rounding.h"

namespace tensord::ops {
namespace {

int SpatialAxes(const v1::Pool& op) {
  return (op.function() - v1::Pool::FUNCTION_MAX_POOL1D) % 3 + 1;
}

absl::Status ExpectElementsAlong(ShapeView spatial) {
  if (std::ranges::find(spatial, 0) == spatial.end()) return absl::OkStatus();
  return Error(Reason::kShapeMismatch, "a spatial axis is empty");
}

// The elements of a window that are not padding.
kernels::Taps TapsWithin(const kernels::Window& w, int64_t window) {
  const int64_t start = w.At(window, 0);
  const int64_t skipped = start < 0 ? CeilDivide(-start, w.dilation) : 0;
  const int64_t end =
      std::min(w.kernel, CeilDivide(w.input - start, w.dilation));
  if (end <= skipped) return {.count = 0};
  return {w.At(window, skipped), end - skipped, w.dilation};
}

absl::Status CountWindows(bool ceil_mode, kernels::Window& w) {
  if (2 * w.padding > w.kernel) {
    return Error(Reason::kInvalidArgument,
                 "padding must be at most half of kernel_size");
  }
  const int64_t room = w.input + 2 * w.padding - w.dilation * (w.kernel - 1) -
                       1 + (ceil_mode ? w.stride - 1 : 0);
  if (room < 0) {
    return Error(Reason::kShapeMismatch,
                 "the window is larger than the padded input");
  }
  w.output = room / w.stride + 1;
  if (ceil_mode && w.At(w.output - 1, 0) >= w.input) --w.output;
  return absl::OkStatus();
}

kernels::ResampledAxis AdaptiveAxis(int axis, int64_t input, int64_t output) {
  return {axis, output, input / std::max<int64_t>(output, 1) + 2,
          [=](int64_t i) {
            const auto first =
                static_cast<int64_t>(absl::int128(i) * input / output);
            const auto end = static_cast<int64_t>(
                (absl::int128(i + 1) * input + output - 1) / output);
            return kernels::Taps{.first = first,
                                 .count = end - first,
                                 .divisor = static_cast<double>(end - first)};
          }};
}

// `sizes` is the resolved output_size, or the result's spatial extents.
absl::StatusOr<kernels::Resampling> PlanPool(const v1::Pool& op,
                                             ShapeView shape, ShapeView sizes) {
  const int axes = SpatialAxes(op);
  const int first = std::ssize(shape) - axes;
  if (first != 1 && first != 2) {
    return Error(Reason::kShapeMismatch, "the input must have ", axes + 1,
                 " or ", axes + 2, " axes");
  }
  ABSL_RETURN_IF_ERROR(ExpectElementsAlong(shape.last(axes)));
  kernels::Resampling how = {.maximum =
                                 op.function() < v1::Pool::FUNCTION_AVG_POOL1D};
  if (op.function() >= v1::Pool::FUNCTION_ADAPTIVE_AVG_POOL1D) {
    ABSL_ASSIGN_OR_RETURN(const Shape extents,
                          PerAxis("output_size", sizes, axes, -1, -2));
    for (int i = 0; i < axes; ++i) {
      const int64_t input = shape[first + i];
      how.axes.push_back(
          AdaptiveAxis(first + i, input, extents[i] < 0 ? input : extents[i]));
    }
    return how;
  }

  if (!how.maximum && !op.dilation().empty()) {
    return Error(Reason::kInvalidArgument, "only a maximum takes dilation");
  }
  if (op.has_divisor_override() && op.divisor_override() == 0) {
    return Error(Reason::kInvalidArgument, "divisor_override must not be 0");
  }
  ABSL_ASSIGN_OR_RETURN(const Shape kernel,
                        PerAxis("kernel_size", op.kernel_size(), axes, 1, 0));
  ABSL_ASSIGN_OR_RETURN(const Shape stride,
                        op.stride().empty()
                            ? kernel
                            : PerAxis("stride", op.stride(), axes, 1, 1));
  ABSL_ASSIGN_OR_RETURN(const Shape padding,
                        PerAxis("padding", op.padding(), axes, 0, 0));
  ABSL_ASSIGN_OR_RETURN(const Shape dilation,
                        PerAxis("dilation", op.dilation(), axes, 1, 1));
  const bool counts_padding =
      !op.has_count_include_pad() || op.count_include_pad();
  for (int i = 0; i < axes; ++i) {
    kernels::Window w = {shape[first + i], 0,          kernel[i],
                         stride[i],        padding[i], dilation[i]};
    ABSL_RETURN_IF_ERROR(CountWindows(op.ceil_mode(), w));
    const int fixed = !op.has_divisor_override() ? 0
                      : i == 0                   ? op.divisor_override()
                                                 : 1;
    how.axes.push_back({first + i, w.output, w.kernel, [=](int64_t window) {
                          kernels::Taps taps = TapsWithin(w, window);
                          const int64_t padded = std::min(
                              w.kernel, w.input + w.padding - w.At(window, 0));
                          taps.divisor = fixed != 0       ? fixed
                                         : counts_padding ? padded
                                                          : taps.count;
                          return taps;
                        }});
  }
  return how;
}

// `ratio` is the input's length for each unit of the result's.
kernels::Taps NearestTap(int64_t input, int64_t output, double ratio,
                         int64_t i) {
  // PyTorch finds the position in f32, whose rounding then decides ties.
  const double position =
      std::max(input, output) <= 1 << 22
          ? static_cast<float>(i) * static_cast<float>(ratio)
          : i * ratio;
  return {std::min(static_cast<int64_t>(position), input - 1)};
}

kernels::Taps LinearTaps(int64_t input, double position) {
  const auto first = static_cast<int64_t>(position);
  if (first >= input - 1) return {input - 1};
  const double share = position - first;
  if (share == 0) return {first};  // A weight of 0 would let a NaN through.
  return {
      .first = first, .count = 2, .weight = 1 - share, .last_weight = share};
}

// `sizes` is the resolved size, or the result's spatial extents.
absl::StatusOr<kernels::Resampling> PlanInterpolation(const v1::Interpolate& op,
                                                      ShapeView shape,
                                                      ShapeView sizes) {
  if (!v1::Interpolate::Mode_IsValid(op.mode())) {
    return UnknownEnumValue("mode", op.mode());
  }
  const bool nearest = op.mode() <= v1::Interpolate::MODE_NEAREST;
  const int axes = std::ssize(shape) - 2;
  const int linear_axes = op.mode() - v1::Interpolate::MODE_NEAREST;
  if (nearest ? axes < 1 || axes > 3 : axes != linear_axes) {
    return Error(Reason::kShapeMismatch, "in this mode the input must have ",
                 nearest ? "3 to 5" : absl::StrCat(linear_axes + 2), " axes");
  }
  ABSL_RETURN_IF_ERROR(ExpectElementsAlong(shape.last(axes)));
  if (nearest && op.align_corners()) {
    return Error(Reason::kInvalidArgument,
                 "only the linear modes take align_corners");
  }
  const int factors = op.scale_factor_size();
  if (op.size().empty() == (factors == 0) || (factors > 1 && factors != axes)) {
    return Error(Reason::kInvalidArgument,
                 "give either size or scale_factor, with 1 or ", axes,
                 " entries");
  }
  ABSL_ASSIGN_OR_RETURN(const Shape extents,
                        PerAxis("size", sizes, axes, 1, 1));
  kernels::Resampling how;
  for (int i = 0; i < axes; ++i) {
    const int64_t input = shape[2 + i];
    int64_t output = extents[i];
    double ratio = static_cast<double>(input) / output;
    if (factors > 0) {
      const double factor = op.scale_factor(i % factors);
      if (!(input * factor >= 1 && input * factor < 0x1p60)) {
        return Error(Reason::kInvalidArgument, "scale_factor ", factor,
                     " makes no extent of ", input);
      }
      output = static_cast<int64_t>(input * factor);
      ratio = 1 / factor;
    }
    how.axes.push_back(
        {2 + i, output, 2, [=, corners = op.align_corners()](int64_t j) {
           if (nearest) return NearestTap(input, output, ratio, j);
           if (output == input) return kernels::Taps{j};
           return LinearTaps(
               input, corners
                          ? (input - 1.0) * j / std::max<int64_t>(output - 1, 1)
                          : std::max((j + 0.5) * ratio - 0.5, 0.0));
         }});
  }
  return how;
}

int64_t CostOf(Shape shape, const kernels::Resampling& how) {
  int64_t cost = 8;
  for (const kernels::ResampledAxis& axis : how.axes) {
    shape[axis.axis] = std::max(
        shape[axis.axis], SaturatingMultiply(axis.extent, axis.most_taps));
  }
  for (const int64_t extent : shape) cost = SaturatingMultiply(cost, extent);
  return cost;
}

absl::StatusOr<CheckedOp> CheckResampling(
    absl::StatusOr<kernels::Resampling> how, const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(FloatDtypeOf(inputs).status());
  if (!how.ok()) return NamingInputs(how.status(), inputs);
  TensorType type = inputs[0];
  for (const kernels::ResampledAxis& axis : how->axes)
    type.shape[axis.axis] = axis.extent;
  const int64_t cost = CostOf(inputs[0].shape, *how);
  return ComputedAs(type, cost,
                    [how = *std::move(how)](
                        const Context& context,
                        absl::Span<Tensor> x) -> absl::StatusOr<Expression> {
                      return kernels::Resample(context, std::move(x[0]), how);
                    });
}

absl::Status DifferentiateResampling(absl::StatusOr<kernels::Resampling> how,
                                     Backward& b) {
  ABSL_RETURN_IF_ERROR(how.status());
  GiveComputed(b, {0}, CostOf(b.input(0).shape(), *how),
               [how = *how](const Context& context, const Tensor& g,
                            absl::Span<Tensor> x) {
                 return Only(kernels::ResampleGradient(context, g, x[0], how));
               });
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckPool(const v1::Pool& op, const Inputs& inputs) {
  if (op.function() == 0 || !v1::Pool::Function_IsValid(op.function())) {
    return UnknownEnumValue("function", op.function());
  }
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Shape sizes, inputs.Resolve(op.output_size()));
  return CheckResampling(PlanPool(op, inputs[0].shape, sizes), inputs);
}

absl::Status DifferentiatePool(const v1::Pool& op, Backward& b) {
  const Term result = b.output();
  return DifferentiateResampling(
      PlanPool(op, b.input(0).shape(),
               ShapeView(result.shape()).last(SpatialAxes(op))),
      b);
}

bool BatchPool(const v1::Pool& op, const Batch& batch) {
  return batch.SparesLast(SpatialAxes(op));
}

absl::StatusOr<CheckedOp> CheckInterpolate(const v1::Interpolate& op,
                                           const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Shape sizes, inputs.Resolve(op.size()));
  return CheckResampling(PlanInterpolation(op, inputs[0].shape, sizes), inputs);
}

absl::Status DifferentiateInterpolate(const v1::Interpolate& op, Backward& b) {
  const Term result = b.output();
  return DifferentiateResampling(
      PlanInterpolation(op, b.input(0).shape(),
                        ShapeView(result.shape()).subspan(2)),
      b);
}

}  // namespace

OpDefs ResamplingOps() {
  return {
      Declare(
          &v1::Step::pool,
          {.signatures = {{v1::Pool::FUNCTION_MAX_POOL1D,
                           "nn.max_pool1d(input, kernel_size, stride, padding, "
                           "dilation, ceil_mode)"},
                          {v1::Pool::FUNCTION_MAX_POOL2D,
                           "nn.max_pool2d(input, kernel_size, stride, padding, "
                           "dilation, ceil_mode)"},
                          {v1::Pool::FUNCTION_MAX_POOL3D,
                           "nn.max_pool3d(input, kernel_size, stride, padding, "
                           "dilation, ceil_mode)"},
                          {v1::Pool::FUNCTION_AVG_POOL1D,
                           "nn.avg_pool1d(input, kernel_size, stride, padding, "
                           "ceil_mode, count_include_pad)"},
                          {v1::Pool::FUNCTION_AVG_POOL2D,
                           "nn.avg_pool2d(input, kernel_size, stride, padding, "
                           "ceil_mode, count_include_pad, divisor_override)"},
                          {v1::Pool::FUNCTION_AVG_POOL3D,
                           "nn.avg_pool3d(input, kernel_size, stride, padding, "
                           "ceil_mode, count_include_pad, divisor_override)"},
                          {v1::Pool::FUNCTION_ADAPTIVE_AVG_POOL1D,
                           "nn.adaptive_avg_pool1d(input, output_size)"},
                          {v1::Pool::FUNCTION_ADAPTIVE_AVG_POOL2D,
                           "nn.adaptive_avg_pool2d(input, output_size)"},
                          {v1::Pool::FUNCTION_ADAPTIVE_AVG_POOL3D,
                           "nn.adaptive_avg_pool3d(input, output_size)"}},
           .check = CheckPool,
           .gradient = DifferentiatePool,
           .batch = BatchPool}),
      Declare(&v1::Step::interpolate,
              {.signatures = {"nn.interpolate(input, size, scale_factor, mode, "
                              "align_corners)"},
               .check = CheckInterpolate,
               .gradient = DifferentiateInterpolate,
               .batch = BatchFirstInput}),
  };
}

}  // namespace tensord::ops
