#include "core/ops/backward.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"

namespace tensord::ops {
namespace {

void SetShape(ShapeView shape,
              google::protobuf::RepeatedPtrField<v1::Integer>& integers) {
  for (const int64_t extent : shape) integers.Add()->set_value(extent);
}

v1::Step FillStep(v1::Fill::How how, Dtype dtype, ShapeView shape) {
  v1::Step step;
  step.mutable_fill()->set_how(how);
  step.mutable_fill()->set_dtype(ToProto(dtype));
  SetShape(shape, *step.mutable_fill()->mutable_shape());
  return step;
}

Term Emit(v1::Step step, Terms inputs) {
  const auto known = std::ranges::find_if(inputs, &Term::backward);
  CHECK(known != inputs.end()) << "a gradient rule computes on numbers alone";
  return known->backward()->Emit(std::move(step), inputs);
}

Term Summarise(v1::Reduce::Function function, const Term& x, const Axes& axes) {
  if (axes.empty()) return x;
  v1::Step step;
  v1::Reduce& op = *step.mutable_reduce();
  op.set_function(function);
  op.mutable_axis()->mutable_values()->Add(axes.begin(), axes.end());
  op.set_keepdims(true);
  return Emit(std::move(step), {x});
}

}  // namespace

Term Backward::Full(const TensorType& type, double number) {
  v1::Step step = FillStep(v1::Fill::HOW_FULL, type.dtype, {});
  step.mutable_fill()->mutable_fill_value()->set_float_value(number);
  return BroadcastTo(Emit(std::move(step), {}), type.shape);
}

Term Backward::Iota(ShapeView shape) {
  return Emit(FillStep(v1::Fill::HOW_IOTA, Dtype::kI64, shape), {});
}

absl::Status NoRuleFor(std::string_view what) {
  return Error(Reason::kNotDifferentiable, "it has no gradient rule for ",
               what);
}

Term Apply(ElementwiseName name, Terms operands) {
  v1::Elementwise::Function function;
  CHECK(v1::Elementwise::Function_Parse(
      absl::StrCat("FUNCTION_", absl::AsciiStrToUpper(name.text)), &function))
      << name.text;
  v1::Step step;
  step.mutable_elementwise()->set_function(function);
  return Emit(std::move(step), operands);
}

Term operator+(const Term& a, const Term& b) { return Apply("add", {a, b}); }
Term operator-(const Term& a, const Term& b) {
  return Apply("subtract", {a, b});
}
Term operator*(const Term& a, const Term& b) {
  return Apply("multiply", {a, b});
}
Term operator/(const Term& a, const Term& b) { return Apply("divide", {a, b}); }
Term operator-(const Term& x) { return Apply("negative", {x}); }

Term Where(const Term& condition, const Term& a, const Term& b) {
  return Apply("where", {condition, a, b});
}

Term Cast(const Term& x, Dtype dtype) {
  if (x.dtype() == dtype) return x;
  v1::Step step;
  step.mutable_cast()->set_dtype(ToProto(dtype));
  return Emit(std::move(step), {x});
}

Term Sum(const Term& x, const Axes& axes) {
  return Summarise(v1::Reduce::FUNCTION_SUM, x, axes);
}

Term Mean(const Term& x, const Axes& axes) {
  return Summarise(v1::Reduce::FUNCTION_MEAN, x, axes);
}

Term Reshape(const Term& x, ShapeView shape) {
  if (ShapeView(x.shape()) == shape) return x;
  v1::Step step;
  SetShape(shape, *step.mutable_reshape()->mutable_shape());
  return Emit(std::move(step), {x});
}

Term Permute(const Term& x, const Axes& axes) {
  if (std::ranges::is_sorted(axes)) return x;
  v1::Step step;
  step.mutable_permute()->mutable_axes()->Add(axes.begin(), axes.end());
  return Emit(std::move(step), {x});
}

Term MatrixTranspose(const Term& x) {
  v1::Step step;
  step.mutable_matrix_transpose();
  return Emit(std::move(step), {x});
}

Term BroadcastTo(const Term& x, ShapeView shape) {
  if (ShapeView(x.shape()) == shape) return x;
  v1::Step step;
  SetShape(shape, *step.mutable_broadcast()->mutable_shape());
  return Emit(std::move(step), {x});
}

Term Slice(const Term& x, int axis, int64_t start, int64_t stop) {
  v1::Step step;
  v1::Index& op = *step.mutable_index();
  for (int i = 0; i < axis; ++i) op.add_subscripts()->mutable_slice();
  v1::Slice& slice = *op.add_subscripts()->mutable_slice();
  slice.mutable_start()->set_value(start);
  slice.mutable_stop()->set_value(stop);
  return Emit(std::move(step), {x});
}

Term Pad(const Term& x, int axis, int64_t before, int64_t after) {
  Shape widths(2 * std::max(x.rank(), axis + 1), 0);
  widths[2 * axis] = before;
  widths[2 * axis + 1] = after;
  v1::Step step;
  SetShape(widths, *step.mutable_pad()->mutable_pad_width());
  return Emit(std::move(step), {x});
}

Term MoveAxis(const Term& x, int from, int to) {
  if (from == to) return x;
  v1::Step step;
  step.mutable_move_axis()->add_source(from);
  step.mutable_move_axis()->add_destination(to);
  return Emit(std::move(step), {x});
}

Term Matmul(const Term& a, const Term& b) {
  v1::Step step;
  step.mutable_matmul();
  return Emit(std::move(step), {a, b});
}

Term Unbroadcast(const Term& x, ShapeView shape) {
  const int added = x.rank() - static_cast<int>(shape.size());
  Axes stretched;
  Shape summed;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool narrow = axis < added || shape[axis - added] == 1;
    if (narrow && x.shape()[axis] != 1) stretched.push_back(axis);
    if (axis >= added) summed.push_back(narrow ? 1 : x.shape()[axis]);
  }
  return BroadcastTo(Reshape(Sum(x, stretched), summed), shape);
}

Term Scatter(ShapeView shape, const Term& positions, const Term& values) {
  const Shape flat = {values.type().count()};
  v1::Step step;
  step.mutable_scatter_add();
  const Term zeros =
      values.backward()->Zeros({values.dtype(), {CountOf(shape)}});
  return Reshape(Emit(std::move(step),
                      {zeros, Reshape(positions, flat), Reshape(values, flat)}),
                 shape);
}

absl::Status DifferentiateBroadcast(Backward& b) {
  for (int i = 0; i < b.input_count(); ++i) {
    if (b.has_gradient(i)) b.Give(i, b.gradient(i));
  }
  return absl::OkStatus();
}

absl::Status DifferentiateReshape(Backward& b) {
  b.Give(0, Reshape(b.gradient(), b.input(0).shape()));
  return absl::OkStatus();
}

absl::Status DifferentiateSymmetric(Backward& b) {
  b.Give(0, b.Again({b.gradient()}));
  return absl::OkStatus();
}

std::vector<Term> Replacing(Backward& b, Terms first) {
  std::vector<Term> inputs(first.begin(), first.end());
  for (int i = std::ssize(first); i < b.input_count(); ++i) {
    inputs.push_back(b.input(i));
  }
  return inputs;
}

// Applied to the elements' positions, the op says where each came from.
absl::Status DifferentiateSelection(Backward& b) {
  const Shape shape = b.input(0).shape();
  const Term positions = b.Again(Replacing(b, {b.Iota(shape)}));
  b.Give(0, Scatter(shape, positions, b.gradient()));
  return absl::OkStatus();
}

Term Flip(const Term& x, int axis) {
  v1::Step step;
  step.mutable_flip()->mutable_axis()->add_values(axis);
  return Emit(std::move(step), {x});
}

}  // namespace tensord::ops
