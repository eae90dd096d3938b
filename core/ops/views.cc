#include "core/ops/views.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/kernels/copy/arrange.h"
#include "core/ops/expect.h"
#include "core/ops/families.h"

namespace tensord::ops {
namespace {

// The op that views its one input under change(layout).
template <typename Change>
CheckedOp ViewOp(const TensorType& type, Change change) {
  TensorType result = {type.dtype, change(Layout::RowMajor(type.shape)).shape};
  return {{std::move(result)}, Viewer(std::move(change)), 0};
}

CheckedOp PermuteOp(const TensorType& type, Axes axes) {
  return ViewOp(type, [axes = std::move(axes)](const Layout& layout) {
    return layout.Permuted(axes);
  });
}

absl::StatusOr<CheckedOp> CheckReshape(const v1::Reshape& op,
                                       const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Shape asked, inputs.Resolve(op.shape()));
  if (absl::c_count(asked, -1) > 1) {
    return Error(Reason::kInvalidArgument,
                 "only one extent can be -1: ", ShapeText(asked));
  }
  Shape shape = asked;
  const auto open = absl::c_find(shape, -1);
  if (open != shape.end()) *open = 1;
  ABSL_RETURN_IF_ERROR(Validate(shape));
  const int64_t given = CountOf(shape);
  if (open != shape.end() && given > 0) *open = inputs[0].count() / given;
  if (CountOf(shape) != inputs[0].count() ||
      (open != shape.end() && given == 0)) {
    return Error(Reason::kShapeMismatch, "cannot arrange ", inputs[0].count(),
                 " elements as ", ShapeText(asked), ": ", inputs.Describe(0));
  }
  // It keeps the default cost, because some layouts need a copy.
  return CheckedOp{
      {{inputs[0].dtype, shape}},
      Viewer([shape](const Layout& layout) { return layout.Reshaped(shape); })};
}

absl::StatusOr<CheckedOp> CheckPermute(const v1::Permute& op,
                                       const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  const int rank = inputs[0].rank();
  if (op.axes().empty()) {
    Axes reversed = AllAxes(rank);
    absl::c_reverse(reversed);
    return PermuteOp(inputs[0], std::move(reversed));
  }
  if (op.axes_size() != rank) {
    return Error(Reason::kInvalidArgument,
                 "the order must list every axis, but has ", op.axes_size(),
                 ": ", inputs.Describe(0));
  }
  ABSL_ASSIGN_OR_RETURN(Axes axes, ResolveAxes(op.axes(), rank));
  return PermuteOp(inputs[0], std::move(axes));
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

bool BatchPermute(const v1::Permute& op, const Batch& batch) {
  return !op.axes().empty() && IsFirstAxis(op.axes(0), batch.input(0));
}

absl::StatusOr<CheckedOp> CheckMoveAxis(const v1::MoveAxis& op,
                                        const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  const int rank = inputs[0].rank();
  if (op.source_size() != op.destination_size()) {
    return Error(Reason::kInvalidArgument, "source has ", op.source_size(),
                 " axes, but destination has ", op.destination_size());
  }
  ABSL_ASSIGN_OR_RETURN(const Axes source, ResolveAxes(op.source(), rank));
  ABSL_ASSIGN_OR_RETURN(const Axes destination,
                        ResolveAxes(op.destination(), rank));
  Axes axes(rank, -1);
  for (int i = 0; i < source.size(); ++i) axes[destination[i]] = source[i];
  for (int axis = 0; axis < rank; ++axis) {
    if (!absl::c_linear_search(source, axis)) *absl::c_find(axes, -1) = axis;
  }
  return PermuteOp(inputs[0], std::move(axes));
}

absl::Status DifferentiateMoveAxis(const v1::MoveAxis& op, Backward& b) {
  v1::Step back;
  *back.mutable_move_axis()->mutable_source() = op.destination();
  *back.mutable_move_axis()->mutable_destination() = op.source();
  b.Give(0, b.Emit(std::move(back), {b.gradient()}));
  return absl::OkStatus();
}

bool BatchMoveAxis(const v1::MoveAxis& op, const Batch& batch) {
  return batch.Spares(op.source()) && batch.Spares(op.destination());
}

absl::StatusOr<CheckedOp> CheckMatrixTranspose(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(ExpectOneStackOfMatrices(inputs));
  return ViewOp(inputs[0], [](const Layout& layout) {
    return layout.Moved(layout.rank() - 1, layout.rank() - 2);
  });
}

absl::StatusOr<CheckedOp> CheckBroadcast(const v1::Broadcast& op,
                                         const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(Shape shape, inputs.Resolve(op.shape()));
  ABSL_RETURN_IF_ERROR(Validate(shape));
  CheckedOp checked = {.cost = 0};
  for (int i = 0; i < inputs.size(); ++i) {
    auto both = BroadcastShapes(shape, inputs[i].shape);
    if (!both.ok() || (!op.shape().empty() && *both != shape)) {
      return Error(Reason::kShapeMismatch, inputs.Describe(i),
                   ", which does not broadcast ",
                   op.shape().empty() ? "with " : "to ", ShapeText(shape));
    }
    shape = *std::move(both);
  }
  for (int i = 0; i < inputs.size(); ++i) {
    checked.results.push_back({inputs[i].dtype, shape});
  }
  checked.compute = Kernel([shape](const Context&, absl::Span<Tensor> tensors) {
    Tensors views;
    for (const Tensor& x : tensors) {
      views.push_back(x.View(x.layout().BroadcastTo(shape)));
    }
    return views;
  });
  return checked;
}

bool BatchBroadcast(const v1::Broadcast& op, const Batch& batch) {
  return op.shape().empty() && batch.Broadcasts() && batch.All();
}

absl::StatusOr<CheckedOp> CheckFlip(const v1::OverAxes& op,
                                    const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Axes axes,
                        AxesOrAll(op.has_axis(), op.axis(), inputs[0].rank()));
  return ViewOp(inputs[0], [axes](Layout layout) {
    for (const int axis : axes) {
      const int64_t extent = layout.shape[axis];
      if (extent > 1) layout = layout.Sliced(axis, extent - 1, extent, -1);
    }
    return layout;
  });
}

absl::StatusOr<CheckedOp> CheckSqueeze(const v1::OverAxes& op,
                                       const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Axes asked,
                        AxesOrAll(op.has_axis(), op.axis(), inputs[0].rank()));
  Axes axes;
  for (const int axis : asked) {
    if (inputs[0].shape[axis] == 1) {
      axes.push_back(axis);
    } else if (op.has_axis()) {
      return Error(Reason::kShapeMismatch, "the extent of axis ", axis,
                   " is not 1: ", inputs.Describe(0));
    }
  }
  std::sort(axes.rbegin(), axes.rend());
  return ViewOp(inputs[0], [axes](Layout layout) {
    for (const int axis : axes) layout = layout.Selected(axis, 0);
    return layout;
  });
}

absl::StatusOr<CheckedOp> CheckExpand(const v1::OverAxes& op,
                                      const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  Axes axes = {0};
  if (op.has_axis()) {
    const int rank = inputs[0].rank() + op.axis().values_size();
    if (rank > kMaxRank) return LimitExceeded("rank", kMaxRank, rank);
    ABSL_ASSIGN_OR_RETURN(axes, ResolveAxes(op.axis().values(), rank));
    absl::c_sort(axes);
  }
  return ViewOp(inputs[0], [axes](Layout layout) {
    for (const int axis : axes) layout = layout.Expanded(axis);
    return layout;
  });
}

bool BatchExpand(const v1::OverAxes& op, const Batch& batch) {
  return op.has_axis() && absl::c_none_of(op.axis().values(), [&](int axis) {
           return IsFirstAxis(axis, batch.result());
         });
}

absl::StatusOr<CheckedOp> CheckDiagonal(const v1::Diagonal& op,
                                        const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(ExpectOneStackOfMatrices(inputs));
  ABSL_ASSIGN_OR_RETURN(const int64_t k, inputs.Resolve(op.offset()));
  return ViewOp(inputs[0], [k](const Layout& layout) {
    return kernels::DiagonalOf(layout, k);
  });
}

// Makes only the results that the step names, so that its work is bounded by
// the size of the step and not by an extent.
absl::StatusOr<CheckedOp> CheckUnstack(const v1::Step& step,
                                       const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(step.unstack().axis(), inputs[0].rank()));
  const int64_t count =
      std::min<int64_t>(inputs[0].shape[axis], step.outputs_size());
  TensorType type = inputs[0];
  type.shape.erase(type.shape.begin() + axis);
  CheckedOp checked = {.cost = 0};
  checked.results.assign(count, type);
  checked.compute = Kernel([axis, count](const Context&, absl::Span<Tensor> x) {
    Tensors views;
    views.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      views.push_back(x[0].View(x[0].layout().Selected(axis, i)));
    }
    return views;
  });
  return checked;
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

absl::StatusOr<CheckedOp> CheckSize(const v1::OverAxes& op,
                                    const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Axes axes,
                        AxesOrAll(op.has_axis(), op.axis(), inputs[0].rank()));
  int64_t size = 1;
  for (const int axis : axes) size *= inputs[0].shape[axis];
  return CheckedOp{
      {{Dtype::kI64}},
      Kernel([size](const Context& context, absl::Span<Tensor>) {
        return OneResult(Tensor::Of(context, Dtype::kI64, Scalar(size)));
      }),
      0,
      /*reach=*/nullptr,
      /*pass=*/std::nullopt,
      /*ignores_elements=*/true};
}

}  // namespace

absl::StatusOr<CheckedOp> CheckView(const v1::View& view,
                                    const Inputs& inputs) {
  // clang-format off
  switch (view.op_case()) {
    case v1::View::kReshape:         return CheckReshape(view.reshape(), inputs);
    case v1::View::kPermute:         return CheckPermute(view.permute(), inputs);
    case v1::View::kMoveAxis:        return CheckMoveAxis(view.move_axis(), inputs);
    case v1::View::kMatrixTranspose: return CheckMatrixTranspose(inputs);
    case v1::View::kFlip:            return CheckFlip(view.flip(), inputs);
    case v1::View::kSqueeze:         return CheckSqueeze(view.squeeze(), inputs);
    case v1::View::kExpand:          return CheckExpand(view.expand(), inputs);
    case v1::View::kDiagonal:        return CheckDiagonal(view.diagonal(), inputs);
    default:                         break;
  }
  // clang-format on
  return Error(Reason::kInvalidArgument,
               "it has no op, or one that this server does not know");
}

OpDefs ViewOps() {
  return {
      Declare(&v1::Step::reshape, {.signatures = {"reshape(x, shape)"},
                                   .check = CheckReshape,
                                   .strings = CheckReshape,
                                   .gradient = DifferentiateReshape}),
      Declare(&v1::Step::permute, {.signatures = {"permute_dims(x, axes)"},
                                   .check = CheckPermute,
                                   .strings = CheckPermute,
                                   .gradient = DifferentiatePermute,
                                   .batch = BatchPermute}),
      Declare(&v1::Step::move_axis,
              {.signatures = {"moveaxis(x, source, destination)"},
               .check = CheckMoveAxis,
               .strings = CheckMoveAxis,
               .gradient = DifferentiateMoveAxis,
               .batch = BatchMoveAxis}),
      Declare(
          &v1::Step::matrix_transpose,
          {.signatures = {"matrix_transpose(x)", "linalg.matrix_transpose(x)"},
           .check = CheckMatrixTranspose,
           .strings = CheckMatrixTranspose,
           .gradient = DifferentiateSymmetric,
           .batch = BatchMatrices}),
      Declare(&v1::Step::broadcast,
              {.signatures = {"broadcast_to(x, shape)",
                              "broadcast_arrays(*arrays)"},
               .check = CheckBroadcast,
               .strings = CheckBroadcast,
               .gradient = DifferentiateBroadcast,
               .batch = BatchBroadcast}),
      Declare(&v1::Step::flip, {.signatures = {"flip(x, axis)"},
                                .check = CheckFlip,
                                .strings = CheckFlip,
                                .gradient = DifferentiateSymmetric,
                                .batch = BatchOverAxes<v1::OverAxes>}),
      Declare(&v1::Step::squeeze, {.signatures = {"squeeze(x, axis)"},
                                   .check = CheckSqueeze,
                                   .strings = CheckSqueeze,
                                   .gradient = DifferentiateReshape,
                                   .batch = BatchOverAxes<v1::OverAxes>}),
      Declare(&v1::Step::expand, {.signatures = {"expand_dims(x, axis)"},
                                  .check = CheckExpand,
                                  .strings = CheckExpand,
                                  .gradient = DifferentiateReshape,
                                  .batch = BatchExpand}),
      Declare(&v1::Step::diagonal,
              {.signatures = {"linalg.diagonal(x, offset)"},
               .check = CheckDiagonal,
               .strings = CheckDiagonal,
               .gradient = DifferentiateSelection,
               .batch = BatchMatrices}),
      Declare(&v1::Step::unstack, {.signatures = {"unstack(x, axis)"},
                                   .check = CheckUnstack,
                                   .strings = CheckUnstack,
                                   .gradient = DifferentiateUnstack,
                                   .batch = BatchAlongAxis<v1::AlongAxis, 0>}),
      Declare(&v1::Step::size, {.signatures = {"size(x, axis)"},
                                .check = CheckSize,
                                .strings = CheckSize}),
  };
}

}  // namespace tensord::ops
