// Batch, layer, group and RMS norm, and vectors of length 1.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/kernels/nn/channel_norm.h"
#include "core/kernels/nn/normalize.h"
#include "core/kernels/reduce/moments.h"
#include "core/ops/families.h"
#include "core/ops/nn/operands.h"
#include "core/ops/norms.h"

namespace tensord::ops {
namespace {

using Op = v1::Normalization;

constexpr int64_t kCostPerElement = 8;

// The positions of batch_norm's inputs.
enum { kMean = 1, kVariance = 2, kBatchWeight = 3, kBatchBias = 4 };

bool UsesRunningStatistics(const Op& op) {
  return op.function() == Op::FUNCTION_BATCH_NORM && !op.training();
}

double EpsOf(const Op& op, Dtype dtype) {
  if (op.has_eps()) return op.eps();
  if (op.function() != Op::FUNCTION_RMS_NORM) return 1e-5;
  return FloatLimitsOf(ComputeDtype(dtype)).epsilon;
}

// Any of the norms, as a standardization of a view of the input.
struct Recipe {
  kernels::Standardization how;
  Shape view;
  Shape parameter_view;  // Of a weight or a bias that is not a scalar.
  int weight = 1;        // Its position; the bias follows.
  // For a norm of whole channels, the same without the view.
  std::optional<kernels::ChannelNorm> of_channels;

  // The input at `index`, or `otherwise` if the step has none.
  absl::StatusOr<Tensor> Parameter(const Context& context,
                                   absl::Span<const Tensor> inputs, int index,
                                   int otherwise) const {
    if (index >= std::ssize(inputs)) {
      return Tensor::Of(context, inputs[0].dtype(), Scalar(otherwise));
    }
    if (inputs[index].rank() == 0) return inputs[index];
    return kernels::Reshape(context, inputs[index], parameter_view);
  }
};

Recipe RecipeOf(const Op& op, const TensorType& type) {
  const int rank = type.rank();
  Recipe recipe = {.how = {.axes = AllAxes(rank),
                           .centred = op.function() != Op::FUNCTION_RMS_NORM,
                           .eps = EpsOf(op, type.dtype)},
                   .view = type.shape};
  Axes& axes = recipe.how.axes;
  if (op.function() == Op::FUNCTION_BATCH_NORM) {
    axes.erase(axes.begin() + 1);
    recipe.parameter_view = AlongChannels(Shape{type.shape[1]}, rank);
    recipe.weight = kBatchWeight;
    recipe.of_channels = {.across_batch = true, .eps = recipe.how.eps};
  } else if (op.function() == Op::FUNCTION_GROUP_NORM) {
    const int64_t each = type.shape[1] / op.num_groups();
    recipe.view = {type.shape[0], op.num_groups(), each,
                   CountOf(ShapeView(type.shape).subspan(2))};
    recipe.parameter_view = {op.num_groups(), each, 1};
    axes = {2, 3};
    recipe.of_channels = {.channels_each = each, .eps = recipe.how.eps};
  } else {
    const int kept = rank - op.normalized_shape_size();
    axes.erase(axes.begin(), axes.begin() + kept);
    recipe.parameter_view.assign(type.shape.begin() + kept, type.shape.end());
  }
  return recipe;
}

// Checks the input against the op, and returns the shape of a weight.
absl::StatusOr<Shape> ParameterShape(const Op& op, const Inputs& inputs) {
  const Shape& shape = inputs[0].shape;
  if (op.function() == Op::FUNCTION_LAYER_NORM ||
      op.function() == Op::FUNCTION_RMS_NORM) {
    ABSL_ASSIGN_OR_RETURN(Shape last, inputs.Resolve(op.normalized_shape()));
    if (last.empty()) {
      return Error(Reason::kInvalidArgument, "normalized_shape must be given");
    }
    if (last.size() <= shape.size() &&
        ShapeView(shape).last(last.size()) == ShapeView(last)) {
      return last;
    }
    return Mismatch(
        absl::StrCat("the input's shape must end in ", ShapeText(last)),
        inputs);
  }
  if (shape.size() < 2) {
    return Mismatch("the input must be [batch, channels, ...]", inputs);
  }
  if (op.function() == Op::FUNCTION_GROUP_NORM) {
    if (op.num_groups() < 1) {
      return Error(Reason::kInvalidArgument,
                   "num_groups must be at least 1, not ", op.num_groups());
    }
    if (shape[1] % op.num_groups() != 0) {
      return Mismatch(absl::StrCat("the channels do not form ", op.num_groups(),
                                   " equal groups"),
                      inputs);
    }
  } else if (!op.training() && inputs.size() <= kVariance) {
    return Error(Reason::kInvalidArgument,
                 "outside training it needs running_mean and running_var");
  } else if (op.training() && shape[1] > 0 && inputs[0].count() == shape[1]) {
    return Mismatch("training needs more than one element for each channel",
                    inputs);
  }
  return Shape{shape[1]};
}

// With running statistics batch_norm is elementwise, so it can become part of
// the convolution before it.
CheckedOp ElementwiseBatchNorm(const TensorType& type, double eps) {
  return {
      {type},
      Link([dtype = type.dtype, rank = type.rank(), eps](
               absl::Span<Expression> x, Alarm) {
        const Dtype compute = ComputeDtype(dtype);
        const auto parameter = [&](int index, int otherwise) {
          return Cast(
              index < std::ssize(x) ? AlongChannels(x[index], rank) : otherwise,
              compute);
        };
        const Expression scale = parameter(kBatchWeight, 1) /
                                 Call("sqrt", {parameter(kVariance, 1) + eps});
        const Expression deviation =
            Cast(std::move(x[0]), compute) - parameter(kMean, 0);
        return Cast(
            Call("multiply_add", {deviation, scale, parameter(kBatchBias, 0)}),
            dtype);
      })};
}

// The running statistics make it a formula of ordinary steps.
void DifferentiateElementwiseBatchNorm(double eps, Backward& b) {
  const Term g = Cast(b.gradient(), ComputeDtype(b.gradient().dtype()));
  const auto parameter = [&](int i) {
    return Cast(
        Reshape(b.input(i), AlongChannels(b.input(i).shape(), g.rank())),
        g.dtype());
  };
  Axes others = AllAxes(g.rank());
  others.erase(others.begin() + 1);
  const auto give = [&](int i, const Term& term) {
    if (i < b.input_count())
      b.Give(i, Reshape(Sum(term, others), {g.shape()[1]}));
  };
  const Term variance = parameter(kVariance) + eps;
  const Term deviation = Apply("sqrt", {variance});
  const Term centred = b.input(0) - parameter(kMean);
  const Term scaled =
      g * ((b.input_count() > kBatchWeight ? parameter(kBatchWeight) : 1) /
           deviation);
  b.Give(0, scaled);
  give(kMean, -scaled);
  give(kVariance, scaled * centred / (variance * -2));
  give(kBatchWeight, g * centred / deviation);
  give(kBatchBias, g);
}

// The gradient of the input, the weight or the bias, as `index` says.
absl::StatusOr<Tensor> GradientOf(const Context& context, const Recipe& recipe,
                                  int index, const Tensor& gradient,
                                  absl::Span<const Tensor> inputs) {
  ABSL_ASSIGN_OR_RETURN(const Tensor g,
                        kernels::Reshape(context, gradient, recipe.view));
  Expression terms = g;
  if (index <= recipe.weight) {
    ABSL_ASSIGN_OR_RETURN(const Tensor x,
                          kernels::Reshape(context, inputs[0], recipe.view));
    ABSL_ASSIGN_OR_RETURN(const kernels::Moments moments,
                          kernels::MomentsOf(context, x, recipe.how));
    const Expression standard = moments.deviations * moments.scale;
    terms = g * standard;
    if (index == 0) {
      ABSL_ASSIGN_OR_RETURN(
          const Tensor weight,
          recipe.Parameter(context, inputs, recipe.weight, 1));
      ABSL_ASSIGN_OR_RETURN(
          const Tensor slope,
          kernels::MeanOver(context, terms * weight, recipe.how.axes));
      terms = g * weight - standard * slope;
      if (recipe.how.centred) {
        ABSL_ASSIGN_OR_RETURN(
            const Tensor mean,
            kernels::MeanOver(context, g * weight, recipe.how.axes));
        terms = terms - mean;
      }
      terms = terms * moments.units.Divide(moments.scale);
    }
  }
  const Shape& shape = inputs[index].shape();
  ABSL_ASSIGN_OR_RETURN(
      const Tensor sum,
      kernels::SumTo(context, std::move(terms),
                     index == 0      ? recipe.view
                     : shape.empty() ? shape
                                     : recipe.parameter_view));
  return kernels::Reshape(context, sum, shape);
}

absl::StatusOr<Axes> VectorAxes(const v1::Normalize& op, int rank) {
  if (op.has_dim()) return ResolveAxes(op.dim().values(), rank);
  return ResolveAxes({1}, rank);
}

double OrderOf(const v1::Normalize& op) { return op.has_p() ? op.p() : 2; }
double EpsOf(const v1::Normalize& op) {
  return op.has_eps() ? op.eps() : 1e-12;
}

absl::StatusOr<CheckedOp> CheckNormalization(const Op& op,
                                             const Inputs& inputs) {
  if (op.function() == 0 || !Op::Function_IsValid(op.function())) {
    return UnknownEnumValue("function", op.function());
  }
  ABSL_RETURN_IF_ERROR(
      inputs.Expect(1, op.function() == Op::FUNCTION_BATCH_NORM ? 5
                       : op.function() == Op::FUNCTION_RMS_NORM ? 2
                                                                : 3));
  ABSL_RETURN_IF_ERROR(FloatDtypeOf(inputs, 1).status());
  ABSL_ASSIGN_OR_RETURN(const Shape shape, ParameterShape(op, inputs));
  for (int i = 1; i < inputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(
        ExpectParameter(inputs, i, "each weight, bias or statistic", shape));
  }
  const TensorType& type = inputs[0];
  if (UsesRunningStatistics(op)) {
    return ElementwiseBatchNorm(type, EpsOf(op, type.dtype));
  }
  return ComputedAs(
      type, SaturatingMultiply(type.count(), kCostPerElement),
      [recipe = RecipeOf(op, type), shape = type.shape](
          const Context& context,
          absl::Span<Tensor> x) -> absl::StatusOr<Expression> {
        ABSL_ASSIGN_OR_RETURN(const Tensor weight,
                              recipe.Parameter(context, x, recipe.weight, 1));
        ABSL_ASSIGN_OR_RETURN(
            const Tensor bias,
            recipe.Parameter(context, x, recipe.weight + 1, 0));
        if (recipe.of_channels && kernels::SuitsChannelNorm(x[0].type())) {
          return kernels::StandardizeChannels(
              context, std::move(x[0]), *recipe.of_channels, weight, bias);
        }
        ABSL_ASSIGN_OR_RETURN(x[0],
                              kernels::Reshape(context, x[0], recipe.view));
        ABSL_ASSIGN_OR_RETURN(const Tensor result,
                              kernels::Standardize(context, std::move(x[0]),
                                                   recipe.how, weight, bias));
        return kernels::Reshape(context, result, shape);
      });
}

absl::Status DifferentiateNormalization(const Op& op, Backward& b) {
  const TensorType type = b.input(0).type();
  if (UsesRunningStatistics(op)) {
    DifferentiateElementwiseBatchNorm(EpsOf(op, type.dtype), b);
    return absl::OkStatus();
  }
  const Recipe recipe = RecipeOf(op, type);
  for (const int index : {0, recipe.weight, recipe.weight + 1}) {
    if (index >= b.input_count()) break;
    GiveComputed(
        b, {index}, SaturatingMultiply(type.count(), 2 * kCostPerElement),
        [=](const Context& context, const Tensor& g, absl::Span<Tensor> x) {
          return Only(GradientOf(context, recipe, index, g, x));
        });
  }
  return absl::OkStatus();
}

bool BatchNormalization(const Op& op, const Batch& batch) {
  if (op.function() == Op::FUNCTION_BATCH_NORM && op.training()) return false;
  return batch.SparesLast(op.normalized_shape_size());
}

absl::StatusOr<CheckedOp> CheckNormalize(const v1::Normalize& op,
                                         const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_RETURN_IF_ERROR(FloatDtypeOf(inputs).status());
  ABSL_ASSIGN_OR_RETURN(const Axes axes, VectorAxes(op, inputs[0].rank()));
  return ComputedAs(
      inputs[0], SaturatingMultiply(inputs[0].count(), kCostPerElement),
      [axes, p = OrderOf(op), eps = EpsOf(op)](
          const Context& context,
          absl::Span<Tensor> x) -> absl::StatusOr<Expression> {
        if (x[0].count() == 0) return x[0];
        ABSL_ASSIGN_OR_RETURN(const Norms norms,
                              NormsOf(context, x[0], p, axes));
        const Expression length = Cast(norms.values, x[0].dtype());
        if (!norms.units.sizes) {
          return std::move(x[0]) / Call("maximum", {length, eps});
        }
        return Call("where", {Call("less", {norms.units.Multiply(length), eps}),
                              x[0] / eps, norms.units.Divide(x[0]) / length});
      });
}

absl::Status DifferentiateNormalize(const v1::Normalize& op, Backward& b) {
  const Term x = Cast(b.input(0), ComputeDtype(b.input(0).dtype()));
  const Term g = b.gradient();
  if (g.type().count() == 0) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Axes axes, VectorAxes(op, g.rank()));
  const double p = OrderOf(op);
  v1::Step step;
  step.mutable_vector_norm()->mutable_axis()->mutable_values()->Assign(
      axes.begin(), axes.end());
  step.mutable_vector_norm()->set_keepdims(true);
  step.mutable_vector_norm()->set_ord(p);
  const Term norm = b.Emit(std::move(step), {x});
  const Term length = Apply("maximum", {norm, EpsOf(op)});
  const Term unit = x / length;

  Term slope = unit;  // Of the norm.
  if (std::isinf(p)) {
    const Term ties =
        Cast(Apply("equal", {Apply("abs", {x}), norm}), x.dtype());
    slope = Apply("sign", {x}) * ties / Sum(ties, axes);
  } else if (p != 2) {
    const Term power = Apply("pow", {Apply("abs", {unit}), p - 1});
    slope = Where(Apply("equal", {x, 0}), 0, Apply("sign", {x}) * power);
  }
  if (p == 0) slope = 0;
  const Term along =
      Where(Apply("greater_equal", {norm, EpsOf(op)}), Sum(g * unit, axes), 0);
  b.Give(0, (g - along * slope) / length);
  return absl::OkStatus();
}

bool BatchNormalize(const v1::Normalize& op, const Batch& batch) {
  return batch.Spares(*VectorAxes(op, batch.input(0).rank()));
}

}  // namespace

OpDefs NormalizationOps() {
  return {
      Declare(&v1::Step::normalization,
              {.signatures =
                   {{Op::FUNCTION_BATCH_NORM,
                     "nn.batch_norm(input, running_mean?, running_var?, "
                     "weight?, bias?, training, eps)"},
                    {Op::FUNCTION_LAYER_NORM,
                     "nn.layer_norm(input, normalized_shape, weight?, bias?, "
                     "eps)"},
                    {Op::FUNCTION_GROUP_NORM,
                     "nn.group_norm(input, num_groups, weight?, bias?, eps)"},
                    {Op::FUNCTION_RMS_NORM,
                     "nn.rms_norm(input, normalized_shape, weight?, eps)"}},
               .check = CheckNormalization,
               .gradient = DifferentiateNormalization,
               .batch = BatchNormalization}),
      Declare(&v1::Step::normalize,
              {.signatures = {"nn.normalize(input, p, dim, eps)"},
               .check = CheckNormalize,
               .gradient = DifferentiateNormalize,
               .batch = BatchNormalize}),
  };
}

}  // namespace tensord::ops
