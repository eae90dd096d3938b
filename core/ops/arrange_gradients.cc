#include <cstdint>
#include <utility>
#include <vector>

#include "core/ops/gradient_rules.h"

namespace tensord::ops {

absl::Status DifferentiateConcat(const v1::Concat& op, Backward& b) {
  ABSL_ASSIGN_OR_RETURN(
      const int axis,
      ResolveAxis(op.flatten() ? 0 : op.axis(), b.output().rank()));
  int64_t stop = 0;
  for (int i = 0; i < b.input_count(); ++i) {
    const Shape shape = b.input(i).shape();
    const int64_t start = stop;
    stop += op.flatten() ? CountOf(shape) : shape[axis];
    if (!b.wants(i)) continue;
    b.Give(i, Reshape(Slice(b.gradient(), axis, start, stop), shape));
  }
  return absl::OkStatus();
}

absl::Status DifferentiateStack(const v1::AlongAxis& op, Backward& b) {
  v1::Step unstack;
  *unstack.mutable_unstack() = op;
  const std::vector<Term> parts =
      b.Emit(std::move(unstack), {b.gradient()}, b.input_count());
  for (int i = 0; i < b.input_count(); ++i) b.Give(i, parts[i]);
  return absl::OkStatus();
}

absl::Status DifferentiateAppend(Backward& b) {
  const int64_t rows = b.input(0).shape()[0];
  b.Give(0, Slice(b.gradient(), 0, 0, rows));
  b.Give(1, Slice(b.gradient(), 0, rows, b.output().shape()[0]));
  return absl::OkStatus();
}

absl::Status DifferentiatePad(const v1::Pad& op, Backward& b) {
  if (op.mode() != v1::Pad::MODE_UNSPECIFIED &&
      op.mode() != v1::Pad::MODE_CONSTANT) {
    return DifferentiateSelection(b);
  }
  const Shape shape = b.input(0).shape();
  Term inside = b.gradient();
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    ABSL_ASSIGN_OR_RETURN(
        const int64_t before,
        b.Resolve(op.pad_width(2 * axis % op.pad_width_size())));
    inside = Slice(inside, axis, before, before + shape[axis]);
  }
  b.Give(0, inside);
  return absl::OkStatus();
}

}  // namespace tensord::ops
