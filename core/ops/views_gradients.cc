#include <cstdint>
#include <utility>
#include <vector>

#include "core/ops/gradient_rules.h"

namespace tensord::ops {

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

absl::Status DifferentiatePermute(const v1::Permute& op, Backward& b) {
  if (op.axes().empty()) return DifferentiateSymmetric(b);
  ABSL_ASSIGN_OR_RETURN(const Axes axes,
                        ResolveAxes(op.axes(), b.input(0).rank()));
  Axes back(axes.size());
  for (int i = 0; i < std::ssize(axes); ++i) back[axes[i]] = i;
  b.Give(0, Permute(b.gradient(), back));
  return absl::OkStatus();
}

absl::Status DifferentiateMoveAxis(const v1::MoveAxis& op, Backward& b) {
  v1::Step back;
  *back.mutable_move_axis()->mutable_source() = op.destination();
  *back.mutable_move_axis()->mutable_destination() = op.source();
  b.Give(0, b.Emit(std::move(back), {b.gradient()}));
  return absl::OkStatus();
}

absl::Status DifferentiateUnstack(const v1::AlongAxis& op, Backward& b) {
  std::vector<Term> parts;
  int unused = -1;  // A part whose zeros the others without a gradient share.
  for (int i = 0; i < b.output_count(); ++i) {
    const bool zero = !b.has_gradient(i);
    parts.push_back(zero && unused >= 0 ? parts[unused] : b.gradient(i));
    if (zero) unused = i;
  }
  v1::Step stack;
  *stack.mutable_stack() = op;
  Term stacked = b.Emit(std::move(stack), parts);
  const Shape shape = b.input(0).shape();
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.axis(), shape.size()));
  if (const int64_t unnamed = shape[axis] - b.output_count(); unnamed > 0) {
    stacked = Pad(stacked, axis, 0, unnamed);
  }
  b.Give(0, stacked);
  return absl::OkStatus();
}

absl::Status DifferentiateMeshgrid(const v1::Meshgrid& op, Backward& b) {
  const int rank = b.input_count();
  const bool swapped = op.indexing() != v1::Meshgrid::INDEXING_IJ && rank > 1;
  for (int i = 0; i < rank; ++i) {
    if (!b.wants(i) || !b.has_gradient(i)) continue;
    Axes others = AllAxes(rank);
    others.erase(others.begin() + (swapped && i < 2 ? 1 - i : i));
    b.Give(i, Reshape(Sum(b.gradient(i), others), b.input(i).shape()));
  }
  return absl::OkStatus();
}

}  // namespace tensord::ops
