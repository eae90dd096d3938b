#include "core/ops/nn/activation.h"

#include <numbers>
#include <utility>

#include "core/kernels/nn/normalize.h"
#include "core/ops/families.h"
#include "core/ops/nn/operands.h"

namespace tensord::ops {
namespace {

using Op = v1::Activation;

double SlopeOf(const Op& op) {
  return op.has_negative_slope() ? op.negative_slope() : 0.01;
}
double BetaOf(const Op& op) { return op.has_beta() ? op.beta() : 1; }
double ThresholdOf(const Op& op) {
  return op.has_threshold() ? op.threshold() : 20;
}
bool IsTanh(const Op& op) { return op.approximate() == Op::APPROXIMATION_TANH; }

// `x` has the dtype to compute in.
Expression Activate(const Op& op, const Expression& x,
                    absl::Span<const Expression> inputs) {
  switch (op.function()) {
    case Op::FUNCTION_RELU:
      return IsFloat(x.dtype()) ? Call("relu", {x}) : Call("maximum", {x, 0});
    case Op::FUNCTION_LEAKY_RELU:
      return Call("leaky_relu", {x, SlopeOf(op)});
    case Op::FUNCTION_PRELU: {
      const int rank = std::ssize(x.shape());
      return Call("leaky_relu",
                  {x, Cast(AlongChannels(inputs[1], rank), x.dtype())});
    }
    case Op::FUNCTION_GELU:
      return IsTanh(op) ? Call("tanh_gelu", {x}) : Call("gelu", {x});
    case Op::FUNCTION_SILU:
      return Call("silu", {x});
    case Op::FUNCTION_SIGMOID:
      return Call("sigmoid", {x});
    default: {
      const Expression scaled = x * BetaOf(op);
      return Call("where", {Call("greater", {scaled, ThresholdOf(op)}), x,
                            Softplus(scaled) / BetaOf(op)});
    }
  }
}

Term GeluSlope(const Term& x) {
  using std::numbers::sqrt2;
  const Term density =
      Apply("exp", {x * x * -0.5}) * (std::numbers::inv_sqrtpi / sqrt2);
  return Apply("erf", {x / sqrt2}) * 0.5 + 0.5 + x * density;
}

Term TanhGeluSlope(const Term& input) {
  // The slope is 0 or 1 long before the square overflows.
  const Term x = Apply("clip", {input, -100, 100});
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715 * kScale;
  const Term square = x * x;
  const Term s = Sigmoid(x * (square * kCubic + kScale));
  return s + s * (1 - s) * x * (square * (3 * kCubic) + kScale);
}

absl::StatusOr<int> AxisOf(const v1::Softmax& op, int rank) {
  return ResolveAxis(op.has_dim() ? op.dim() : -1, rank);
}

absl::StatusOr<CheckedOp> CheckActivation(const Op& op, const Inputs& inputs) {
  if (op.function() == 0 || !Op::Function_IsValid(op.function())) {
    return UnknownEnumValue("function", op.function());
  }
  if (!Op::Approximation_IsValid(op.approximate())) {
    return UnknownEnumValue("approximate", op.approximate());
  }
  const bool prelu = op.function() == Op::FUNCTION_PRELU;
  ABSL_RETURN_IF_ERROR(inputs.Expect(prelu ? 2 : 1));
  TensorType type = inputs[0];
  if (op.function() != Op::FUNCTION_RELU || !IsInteger(type.dtype)) {
    ABSL_ASSIGN_OR_RETURN(type.dtype, FloatDtypeOf(inputs));
  }
  if (prelu && (inputs[1].shape != Shape{1} || type.rank() == 0)) {
    const Shape channels =
        type.rank() > 1 ? Shape{type.shape[1]} : Shape(type.rank(), 1);
    ABSL_RETURN_IF_ERROR(ExpectParameter(inputs, 1, "the weight", channels));
  }
  return CheckedOp{
      {type},
      Link([&op, dtype = type.dtype](absl::Span<Expression> x, Alarm) {
        return Cast(Activate(op, Cast(std::move(x[0]), ComputeDtype(dtype)), x),
                    dtype);
      }),
      SaturatingMultiply(type.count() + 1, 8)};
}

absl::Status DifferentiateActivation(const Op& op, Backward& b) {
  const Term g = b.gradient();
  const Term x = Cast(b.input(0), ComputeDtype(g.dtype()));
  switch (op.function()) {
    case Op::FUNCTION_RELU:
      // From the result, so that the input need never be stored.
      b.Give(0, Where(Apply("less_equal", {b.output(), 0}), 0, g));
      break;
    case Op::FUNCTION_LEAKY_RELU:
      b.Give(0, Where(Apply("greater", {x, 0}), g, g * SlopeOf(op)));
      break;
    case Op::FUNCTION_PRELU: {
      const Term positive = Apply("greater", {x, 0});
      const Shape shape = AlongChannels(b.input(1).shape(), g.rank());
      b.Give(0, Where(positive, g, g * Reshape(b.input(1), shape)));
      Axes others = AllAxes(g.rank());
      if (CountOf(shape) != 1) others.erase(others.begin() + 1);
      b.Give(1, Reshape(Sum(Where(positive, 0, g * x), others),
                        b.input(1).shape()));
      break;
    }
    case Op::FUNCTION_GELU:
      b.Give(0, g * (IsTanh(op) ? TanhGeluSlope(x) : GeluSlope(x)));
      break;
    case Op::FUNCTION_SILU: {
      const Term s = Sigmoid(x);
      b.Give(0, g * s * (x * (1 - s) + 1));
      break;
    }
    case Op::FUNCTION_SIGMOID:
      b.Give(0, g * b.output() * (1 - b.output()));
      break;
    default: {
      const Term scaled = x * BetaOf(op);
      b.Give(0, Where(Apply("greater", {scaled, ThresholdOf(op)}), g,
                      g * Sigmoid(scaled)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckSoftmax(const v1::Softmax& op,
                                       const Inputs& inputs) {
  if (op.function() == 0 || !v1::Softmax::Function_IsValid(op.function())) {
    return UnknownEnumValue("function", op.function());
  }
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_RETURN_IF_ERROR(FloatDtypeOf(inputs).status());
  ABSL_ASSIGN_OR_RETURN(const int axis, AxisOf(op, inputs[0].rank()));
  return ComputedAs(
      inputs[0], SaturatingMultiply(inputs[0].count(), 16),
      [axis, logarithm = op.function() == v1::Softmax::FUNCTION_LOG_SOFTMAX](
          const Context& context,
          absl::Span<Tensor> x) -> absl::StatusOr<Expression> {
        return kernels::Softmax(context, std::move(x[0]), axis, logarithm);
      });
}

absl::Status DifferentiateSoftmax(const v1::Softmax& op, Backward& b) {
  ABSL_ASSIGN_OR_RETURN(const int axis, AxisOf(op, b.output().rank()));
  const Term y = Cast(b.output(), ComputeDtype(b.output().dtype()));
  const Term g = Cast(b.gradient(), y.dtype());
  b.Give(0, op.function() == v1::Softmax::FUNCTION_SOFTMAX
                ? y * (g - Sum(g * y, {axis}))
                : g - Apply("exp", {y}) * Sum(g, {axis}));
  return absl::OkStatus();
}

bool BatchSoftmax(const v1::Softmax& op, const Batch& batch) {
  return batch.Spares({*AxisOf(op, batch.input(0).rank())});
}

}  // namespace

Expression Softplus(const Expression& x) {
  return Call("relu", {x}) +
         Call("log1p", {Call("exp", {Call("negative", {Call("abs", {x})})})});
}

Term Sigmoid(const Term& x) {
  v1::Step step;
  step.mutable_activation()->set_function(Op::FUNCTION_SIGMOID);
  return x.backward()->Emit(std::move(step), {x});
}

OpDefs ActivationOps() {
  return {
      Declare(
          &v1::Step::activation,
          {.signatures = {{Op::FUNCTION_RELU, "nn.relu(input)"},
                          {Op::FUNCTION_LEAKY_RELU,
                           "nn.leaky_relu(input, negative_slope)"},
                          {Op::FUNCTION_PRELU, "nn.prelu(input, weight)"},
                          {Op::FUNCTION_GELU, "nn.gelu(input, approximate)"},
                          {Op::FUNCTION_SILU, "nn.silu(input)"},
                          {Op::FUNCTION_SIGMOID, "nn.sigmoid(input)"},
                          {Op::FUNCTION_SOFTPLUS,
                           "nn.softplus(input, beta, threshold)"}},
           .check = CheckActivation,
           .gradient = DifferentiateActivation,
           .batch = BatchFirstInput}),
      Declare(&v1::Step::softmax,
              {.signatures = {{v1::Softmax::FUNCTION_SOFTMAX,
                               "nn.softmax(input, dim)"},
                              {v1::Softmax::FUNCTION_LOG_SOFTMAX,
                               "nn.log_softmax(input, dim)"}},
               .check = CheckSoftmax,
               .gradient = DifferentiateSoftmax,
               .batch = BatchSoftmax}),
  };
}

}  // namespace tensord::ops
