#include <cstdint>
#include <utility>
#include <vector>

#include "core/ops/gradient_rules.h"

namespace tensord::ops {
namespace {

// The step's inputs, with the first few replaced.
std::vector<Term> Replacing(Backward& b, Terms first) {
  std::vector<Term> inputs(first.begin(), first.end());
  for (int i = std::ssize(first); i < b.input_count(); ++i) {
    inputs.push_back(b.input(i));
  }
  return inputs;
}

// For an op whose result is its input at `indices` along an axis.
absl::Status DifferentiateOrder(Backward& b, const Term& indices, int axis) {
  const Shape shape = b.input(0).shape();
  v1::Step take;
  take.mutable_take_along_axis()->set_axis(axis);
  const Term positions = b.Emit(std::move(take), {b.Iota(shape), indices});
  b.Give(0, Scatter(shape, positions, b.gradient()));
  return absl::OkStatus();
}

// The step with the op of `view`, which has the same number in both.
v1::Step StepOf(const v1::View& view) {
  const auto* from = v1::View::descriptor()->FindFieldByNumber(view.op_case());
  const auto* to = v1::Step::descriptor()->FindFieldByNumber(view.op_case());
  v1::Step step;
  v1::Step::GetReflection()->MutableMessage(&step, to)->CopyFrom(
      v1::View::GetReflection()->GetMessage(view, from));
  return step;
}

}  // namespace

// Applied to the elements' positions, the op says where each came from.
absl::Status DifferentiateSelection(Backward& b) {
  const Shape shape = b.input(0).shape();
  const Term positions = b.Again(Replacing(b, {b.Iota(shape)}));
  b.Give(0, Scatter(shape, positions, b.gradient()));
  return absl::OkStatus();
}

absl::Status DifferentiateIndex(const v1::Index& op, Backward& b) {
  if (op.subscripts().empty()) return DifferentiateReshape(b);
  if (b.input_count() > 1) return DifferentiateSelection(b);
  v1::Step write;
  *write.mutable_write()->mutable_subscripts() = op.subscripts();
  b.Give(0,
         b.Emit(std::move(write), {b.Zeros(b.input(0).type()), b.gradient()}));
  return absl::OkStatus();
}

absl::Status DifferentiateWrite(const v1::Write& op, Backward& b) {
  const Term g = b.gradient();
  if (b.wants(0)) b.Give(0, b.Again(Replacing(b, {g, 0})));
  if (!b.wants(1)) return absl::OkStatus();
  if (b.input_count() == 2) {
    Term viewed = g;
    for (const v1::View& view : op.through()) {
      viewed = b.Emit(StepOf(view), {viewed});
    }
    v1::Step index;
    *index.mutable_index()->mutable_subscripts() = op.subscripts();
    b.Give(1, b.Emit(std::move(index), {viewed}));
    return absl::OkStatus();
  }
  // Writing the values' positions says which of them stayed. Elements that were
  // not written point past the last.
  const Shape shape = b.input(1).shape();
  const int64_t count = CountOf(shape);
  const Term positions = b.Again(
      Replacing(b, {b.Full({Dtype::kI64, g.shape()}, count), b.Iota(shape)}));
  b.Give(1, Reshape(Slice(Scatter({count + 1}, positions, g), 0, 0, count),
                    shape));
  return absl::OkStatus();
}

absl::Status DifferentiateTake(const v1::AlongAxis& op, Backward& b) {
  const Term x = b.input(0);
  const Shape shape = op.has_axis() ? x.shape() : Shape{x.type().count()};
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.axis(), shape.size()));
  Shape taken = shape;
  taken[axis] = b.input(1).type().count();
  v1::Step scatter;
  scatter.mutable_scatter_add()->set_axis(axis);
  const Term sums =
      b.Emit(std::move(scatter),
             {b.Zeros({x.dtype(), shape}), Reshape(b.input(1), {taken[axis]}),
              Reshape(b.gradient(), taken)});
  b.Give(0, Reshape(sums, x.shape()));
  return absl::OkStatus();
}

absl::Status DifferentiateScatterAdd(const v1::AlongAxis& op, Backward& b) {
  b.Give(0, b.gradient());
  if (!b.wants(2)) return absl::OkStatus();
  v1::Step take;
  (b.input(1).rank() <= 1 ? take.mutable_take()
                          : take.mutable_take_along_axis())
      ->set_axis(op.axis());
  b.Give(2, b.Emit(std::move(take), {b.gradient(), b.input(1)}));
  return absl::OkStatus();
}

absl::Status DifferentiateSort(const v1::Sort& op, Backward& b) {
  v1::Step argsort;
  *argsort.mutable_argsort() = op;
  return DifferentiateOrder(b, b.Emit(std::move(argsort), {b.input(0)}),
                            op.has_axis() ? op.axis() : -1);
}

absl::Status DifferentiatePartition(const v1::Partition& op, Backward& b) {
  v1::Step argpartition;
  *argpartition.mutable_argpartition() = op;
  return DifferentiateOrder(b, b.Emit(std::move(argpartition), {b.input(0)}),
                            op.has_axis() ? op.axis() : -1);
}

absl::Status DifferentiateTopK(const v1::TopK& op, Backward& b) {
  return DifferentiateOrder(b, b.output(1), op.has_axis() ? op.axis() : -1);
}

// Only with weights is the result a float.
absl::Status DifferentiateBinCount(Backward& b) {
  v1::Step take;
  take.mutable_take();
  b.Give(1, b.Emit(std::move(take),
                   {b.gradient(), Cast(b.input(0), Dtype::kI64)}));
  return absl::OkStatus();
}

}  // namespace tensord::ops
