// Losses.

#include <cstdint>
#include <utility>
#include <vector>

#include "core/kernels/elementwise/sequence.h"
#include "core/kernels/indexing/selection.h"
#include "core/kernels/nn/normalize.h"
#include "core/kernels/reduce/moments.h"
#include "core/kernels/reduce/reduce.h"
#include "core/ops/families.h"
#include "core/ops/nn/activation.h"
#include "core/ops/nn/operands.h"

namespace tensord::ops {
namespace {

using Op = v1::Loss;

enum { kInput, kTarget, kWeight, kPositiveWeight };

constexpr int64_t kCostPerElement = 32;

double DeltaOf(const Op& op) { return op.has_delta() ? op.delta() : 1; }
bool IsMean(const Op& op) { return op.reduction() <= Op::REDUCTION_MEAN; }

// `count` is what a mean divides by.
absl::StatusOr<Expression> Summarize(const Context& context, const Op& op,
                                     Expression losses, Expression count) {
  if (op.reduction() == Op::REDUCTION_NONE) return losses;
  ABSL_ASSIGN_OR_RETURN(Expression sum,
                        kernels::SumTo(context, std::move(losses), {}));
  return IsMean(op) ? std::move(sum) / std::move(count) : sum;
}

// logs * factors, but 0 where a factor is 0: the score of a class that does not
// count may have been masked with -inf.
Expression Weighted(const Expression& logs, const Expression& factors) {
  return Call("where", {factors, logs * factors, 0});
}

// The squares' sum may overflow where their mean does not.
absl::StatusOr<Expression> MeanSquare(const Context& context,
                                      const Expression& x) {
  const Axes axes = AllAxes(static_cast<int>(x.shape().size()));
  ABSL_ASSIGN_OR_RETURN(const auto squares,
                        kernels::SumPowers(context, x, 2, axes));
  const Expression mean =
      squares.sums / static_cast<double>(CountOf(x.shape()));
  ABSL_ASSIGN_OR_RETURN(
      const Tensor result,
      Evaluate(context, squares.units.Multiply(squares.units.Multiply(mean))));
  return kernels::DropAxes(result, axes);
}

// The cross-entropy of one step's inputs. Its tensors keep the axis of the
// classes, with extent 1 where they have no element for each.
class CrossEntropy {
 public:
  static int ClassAxis(int rank) { return rank > 1 ? 1 : 0; }

  static absl::StatusOr<CrossEntropy> Of(const Context& context, const Op& op,
                                         absl::Span<const Tensor> inputs);

  absl::StatusOr<Expression> Loss() const;
  absl::StatusOr<Expression> Gradient(int index, Tensor gradient) const;

 private:
  CrossEntropy(const Context& context, const Op& op)
      : context_(context), op_(op) {}

  absl::Status TakeClassNumbers(const Tensor& numbers);
  bool has_numbers() const { return IsInteger(target_.dtype()); }
  int64_t classes() const { return logs_.shape()[axis_]; }
  double smoothing() const { return op_.label_smoothing(); }

  // The factor of each negative logarithm, for a target of `probabilities`.
  Expression Factors(const Expression& probabilities) const {
    return (probabilities * (1 - smoothing()) + smoothing() / classes()) *
           weight_;
  }

  const Context& context_;
  const Op& op_;
  int axis_ = 0;
  Tensor logs_;    // The input's log_softmax.
  Tensor target_;  // Probabilities, or class numbers with 0 for those ignored.
  Tensor weight_;
  Expression count_;  // What a mean divides by.
  // For class numbers.
  Expression counts_;
  Tensor target_weights_;
};

absl::StatusOr<CrossEntropy> CrossEntropy::Of(const Context& context,
                                              const Op& op,
                                              absl::Span<const Tensor> inputs) {
  CrossEntropy self(context, op);
  const Tensor& input = inputs[kInput];
  self.axis_ = ClassAxis(input.rank());
  ABSL_ASSIGN_OR_RETURN(self.logs_, kernels::Softmax(context, input, self.axis_,
                                                     /*logarithm=*/true));
  ABSL_ASSIGN_OR_RETURN(const Tensor weight,
                        inputs.size() > kWeight
                            ? inputs[kWeight]
                            : Tensor::Of(context, input.dtype(), Scalar(1)));
  Layout along = weight.layout().BroadcastTo({self.classes()});
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (axis != self.axis_) along = along.Expanded(axis);
  }
  self.weight_ = weight.View(std::move(along));
  self.target_ = inputs[kTarget];
  self.count_ = static_cast<double>(
      CountOf(kernels::ReducedShape(input.shape(), {self.axis_}, false)));
  if (self.has_numbers()) {
    ABSL_RETURN_IF_ERROR(self.TakeClassNumbers(
        self.target_.View(self.target_.layout().Expanded(self.axis_))));
  }
  return self;
}

absl::Status CrossEntropy::TakeClassNumbers(const Tensor& numbers) {
  counts_ = Call("not_equal",
                 {numbers, op_.has_ignore_index() ? op_.ignore_index() : -100});
  ABSL_ASSIGN_OR_RETURN(
      target_, Evaluate(context_, Call("where", {counts_, numbers, 0})));
  ABSL_RETURN_IF_ERROR(ExpectBelow(context_, target_, classes(), "class"));
  ABSL_ASSIGN_OR_RETURN(
      target_weights_,
      kernels::TakeAlongAxis(context_, weight_, target_, axis_));
  ABSL_ASSIGN_OR_RETURN(
      count_, kernels::SumTo(context_,
                             Call("where", {counts_, target_weights_, 0}), {}));
  return absl::OkStatus();
}

absl::StatusOr<Expression> CrossEntropy::Loss() const {
  Expression losses;
  if (has_numbers()) {
    // Only the target's logarithm is read: that of another class may be -inf.
    ABSL_ASSIGN_OR_RETURN(
        const Tensor logs,
        kernels::TakeAlongAxis(context_, logs_, target_, axis_));
    losses = Weighted(logs, target_weights_ * (1 - smoothing()));
    if (smoothing() > 0) {
      ABSL_ASSIGN_OR_RETURN(const Tensor all,
                            kernels::Reduce(context_, kernels::Fold::kSum,
                                            Weighted(logs_, weight_), {axis_}));
      losses = losses + all * (smoothing() / classes());
    }
    losses = Call("where", {counts_, losses, 0});
  } else {
    ABSL_ASSIGN_OR_RETURN(
        losses, kernels::Reduce(context_, kernels::Fold::kSum,
                                Weighted(logs_, Factors(target_)), {axis_}));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor each, Evaluate(context_, 0 - losses));
  return Summarize(context_, op_, kernels::DropAxes(each, {axis_}), count_);
}

absl::StatusOr<Expression> CrossEntropy::Gradient(int index,
                                                  Tensor gradient) const {
  if (op_.reduction() == Op::REDUCTION_NONE) {
    gradient = gradient.View(gradient.layout().Expanded(axis_));
  }
  const Expression g = IsMean(op_) ? gradient / count_ : gradient;
  if (index == kTarget) return g * weight_ * (smoothing() - 1) * logs_;

  Expression probabilities = target_;
  if (has_numbers()) {
    ABSL_ASSIGN_OR_RETURN(
        const Tensor all,
        kernels::IntegerSequence(context_, Dtype::kI64, classes(), 0, 1));
    probabilities =
        Cast(Call("equal", {target_, AlongChannels(all, logs_.rank())}),
             logs_.dtype());
  }
  const Expression factors = Factors(probabilities);
  ABSL_ASSIGN_OR_RETURN(
      const Tensor total,
      kernels::Reduce(context_, kernels::Fold::kSum, factors, {axis_}));
  const Expression slopes = g * (Call("exp", {logs_}) * total - factors);
  return has_numbers() ? Call("where", {counts_, slopes, 0}) : slopes;
}

// ComputedAs must leave class numbers as they are.
unsigned IntegersOf(Dtype target) {
  return IsInteger(target) ? 1 << kTarget : 0;
}

absl::StatusOr<CheckedOp> CheckCrossEntropy(const Op& op,
                                            const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2, 3));
  ABSL_RETURN_IF_ERROR(ExpectFraction("label_smoothing", op.label_smoothing()));
  const bool numbers = IsInteger(inputs[kTarget].dtype);
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype,
                        FloatDtypeOf(inputs, numbers ? 1 : 2));
  const Shape& shape = inputs[kInput].shape;
  if (shape.empty())
    return Mismatch("the input needs an axis of classes", inputs);
  const int axis = CrossEntropy::ClassAxis(inputs[kInput].rank());
  const Shape samples = kernels::ReducedShape(shape, {axis}, false);
  if (inputs[kTarget].shape != (numbers ? samples : shape)) {
    return Mismatch(
        absl::StrCat("the target must be class numbers of shape ",
                     ShapeText(samples), " or probabilities of shape ",
                     ShapeText(shape)),
        inputs);
  }
  ABSL_RETURN_IF_ERROR(
      ExpectParameter(inputs, kWeight, "the weight", {shape[axis]}));
  return ComputedAs(
      {dtype, op.reduction() == Op::REDUCTION_NONE ? samples : Shape()},
      SaturatingMultiply(inputs[kInput].count() + CountOf(samples),
                         kCostPerElement),
      [&op](const Context& context,
            absl::Span<Tensor> x) -> absl::StatusOr<Expression> {
        ABSL_ASSIGN_OR_RETURN(const auto entropy,
                              CrossEntropy::Of(context, op, x));
        return entropy.Loss();
      },
      IntegersOf(inputs[kTarget].dtype));
}

absl::Status DifferentiateCrossEntropy(const Op& op, Backward& b) {
  if (b.input_count() > kWeight && b.wants(kWeight)) {
    return NoRuleFor("the weights of classes");
  }
  for (const int index : {kInput, kTarget}) {
    GiveComputed(
        b, {index},
        SaturatingMultiply(
            b.input(kInput).type().count() + b.input(kTarget).type().count(),
            kCostPerElement),
        [&op, index](
            const Context& context, const Tensor& g,
            absl::Span<Tensor> x) -> absl::StatusOr<std::vector<Expression>> {
          ABSL_ASSIGN_OR_RETURN(const auto entropy,
                                CrossEntropy::Of(context, op, x));
          return Only(entropy.Gradient(index, g));
        },
        IntegersOf(b.input(kTarget).dtype()));
  }
  return absl::OkStatus();
}

// The losses other than cross-entropy, before their reduction.
Expression ElementLosses(const Op& op, absl::Span<const Tensor> x) {
  if (op.function() == Op::FUNCTION_BINARY_CROSS_ENTROPY_WITH_LOGITS) {
    Expression if_true = Softplus(Call("negative", {x[kInput]}));
    if (x.size() > kPositiveWeight) {
      if_true = if_true * ((x[kPositiveWeight] - 1) * x[kTarget] + 1);
    }
    const Expression losses = (1 - x[kTarget]) * x[kInput] + if_true;
    return x.size() > kWeight ? losses * x[kWeight] : losses;
  }
  const Expression error = x[kInput] - x[kTarget];
  if (op.function() == Op::FUNCTION_MSE_LOSS) return error * error;
  const double delta = DeltaOf(op);
  const Expression size = Call("abs", {error});
  return Call("where", {Call("less", {size, delta}), error * error * 0.5,
                        (size - delta / 2) * delta});
}

// `g` is the gradient of each element's loss.
void DifferentiateBinaryCrossEntropy(const Term& g, Backward& b) {
  const auto input = [&](int index) {
    return index < b.input_count() ? Cast(b.input(index), g.dtype()) : 1;
  };
  const Term x = input(kInput);
  const Term target = input(kTarget);
  const Term extra =
      b.input_count() > kPositiveWeight ? input(kPositiveWeight) - 1 : 0;
  const Term factor = target * extra + 1;
  const Term weighted = g * input(kWeight);
  const Term if_true = Apply("logaddexp", {-x, 0});
  b.Give(kInput, weighted * (1 - target - factor * Sigmoid(-x)));
  b.Give(kTarget, weighted * (if_true * extra - x));
  if (b.input_count() > kWeight) {
    b.Give(kWeight, g * ((1 - target) * x + factor * if_true));
  }
  if (b.input_count() > kPositiveWeight) {
    b.Give(kPositiveWeight, weighted * target * if_true);
  }
}

absl::StatusOr<CheckedOp> CheckLoss(const Op& op, const Inputs& inputs) {
  if (op.function() == 0 || !Op::Function_IsValid(op.function())) {
    return UnknownEnumValue("function", op.function());
  }
  if (!Op::Reduction_IsValid(op.reduction())) {
    return UnknownEnumValue("reduction", op.reduction());
  }
  if (op.function() == Op::FUNCTION_CROSS_ENTROPY) {
    return CheckCrossEntropy(op, inputs);
  }
  const bool binary =
      op.function() == Op::FUNCTION_BINARY_CROSS_ENTROPY_WITH_LOGITS;
  ABSL_RETURN_IF_ERROR(inputs.Expect(2, binary ? 4 : 2));
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, FloatDtypeOf(inputs, 2));
  if (!(DeltaOf(op) > 0)) {
    return Error(Reason::kInvalidArgument, "delta must be above 0, not ",
                 DeltaOf(op));
  }
  if (binary && inputs[kInput].shape != inputs[kTarget].shape) {
    return Mismatch("the target must have the input's shape", inputs);
  }
  const absl::StatusOr<Shape> shape =
      BroadcastShapes(inputs[kInput].shape, inputs[kTarget].shape);
  if (!shape.ok()) return NamingInputs(shape.status(), inputs);
  for (int i = kWeight; i < inputs.size(); ++i) {
    if (BroadcastsTo(inputs[i].shape, *shape)) continue;
    return Error(Reason::kShapeMismatch, "a weight must broadcast to ",
                 ShapeText(*shape), ", but ", inputs.Describe(i));
  }
  const int64_t count = CountOf(*shape);
  return ComputedAs(
      {dtype, op.reduction() == Op::REDUCTION_NONE ? *shape : Shape()},
      SaturatingMultiply(count, kCostPerElement),
      [&op, count](const Context& context, absl::Span<Tensor> x) {
        if (op.function() == Op::FUNCTION_MSE_LOSS && IsMean(op)) {
          return MeanSquare(context, x[kInput] - x[kTarget]);
        }
        return Summarize(context, op, ElementLosses(op, x),
                         static_cast<double>(count));
      });
}

absl::Status DifferentiateLoss(const Op& op, Backward& b) {
  if (op.function() == Op::FUNCTION_CROSS_ENTROPY) {
    return DifferentiateCrossEntropy(op, b);
  }
  ABSL_ASSIGN_OR_RETURN(
      const Shape shape,
      BroadcastShapes(b.input(kInput).shape(), b.input(kTarget).shape()));
  Term g = Cast(b.gradient(), ComputeDtype(b.gradient().dtype()));
  if (IsMean(op)) g = g / static_cast<double>(CountOf(shape));
  if (op.function() == Op::FUNCTION_BINARY_CROSS_ENTROPY_WITH_LOGITS) {
    DifferentiateBinaryCrossEntropy(g, b);
    return absl::OkStatus();
  }
  const Term error =
      Cast(b.input(kInput), g.dtype()) - Cast(b.input(kTarget), g.dtype());
  const Term slope = op.function() == Op::FUNCTION_MSE_LOSS
                         ? error * 2
                         : Apply("clip", {error, -DeltaOf(op), DeltaOf(op)});
  b.Give(kInput, g * slope);
  b.Give(kTarget, -g * slope);
  return absl::OkStatus();
}

}  // namespace

OpDefs LossOps() {
  return {
      Declare(&v1::Step::loss,
              {.signatures =
                   {{Op::FUNCTION_CROSS_ENTROPY,
                     "nn.cross_entropy(input, target, weight?, ignore_index, "
                     "reduction, label_smoothing)"},
                    {Op::FUNCTION_BINARY_CROSS_ENTROPY_WITH_LOGITS,
                     "nn.binary_cross_entropy_with_logits(input, target, "
                     "weight?, reduction, pos_weight?)"},
                    {Op::FUNCTION_MSE_LOSS,
                     "nn.mse_loss(input, target, reduction)"},
                    {Op::FUNCTION_HUBER_LOSS,
                     "nn.huber_loss(input, target, reduction, delta)"}},
               .check = CheckLoss,
               .gradient = DifferentiateLoss}),
  };
}

}  // namespace tensord::ops
