#include "core/ops/views.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "core/kernels/arrange.h"
#include "core/kernels/copy.h"
#include "core/ops/expect.h"
#include "core/ops/subscripts.h"

namespace tensord {
namespace {

constexpr int kMaxViews = 1024;

ViewRule Permuting(Axes axes) {
  return [axes = std::move(axes)](const Layout& layout) {
    return layout.Permuted(axes);
  };
}

absl::StatusOr<Shape> ReshapedShape(const v1::Reshape& op,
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
  return shape;
}

absl::StatusOr<Layout> ReshapedView(const v1::Reshape& op, const Inputs& inputs,
                                    const Layout& layout) {
  ABSL_ASSIGN_OR_RETURN(const Shape shape, ReshapedShape(op, inputs));
  if (std::optional<Layout> view = layout.Reshaped(shape))
    return *std::move(view);
  return Error(Reason::kShapeMismatch, "the shape ", ShapeText(shape),
               " would need a copy of the view before it, which is ", inputs[0],
               " with strides ", ShapeText(layout.strides));
}

absl::StatusOr<Layout> IndexedView(const v1::Index& op, const Inputs& inputs,
                                   const Layout& layout) {
  if (absl::c_any_of(op.subscripts(),
                     std::mem_fn(&v1::Subscript::has_tensor))) {
    return Error(Reason::kInvalidArgument,
                 "a `tensor` subscript gives a copy, not a view");
  }
  ABSL_ASSIGN_OR_RETURN(const Subscripts subscripts,
                        Subscripts::Check(op.subscripts(), inputs, 1));
  return subscripts.View(layout);
}

// `inputs` has one input, which has `layout`.
absl::StatusOr<Layout> Viewed(const v1::View& view, const Inputs& inputs,
                              const Layout& layout) {
  const auto by = [&](absl::StatusOr<ViewRule> rule) -> absl::StatusOr<Layout> {
    ABSL_RETURN_IF_ERROR(rule.status());
    return (*rule)(layout);
  };
  // clang-format off
  switch (view.op_case()) {
    case v1::View::kIndex:           return IndexedView(view.index(), inputs, layout);
    case v1::View::kReshape:         return ReshapedView(view.reshape(), inputs, layout);
    case v1::View::kPermute:         return by(PermuteRule(view.permute(), inputs));
    case v1::View::kMoveAxis:        return by(MoveAxisRule(view.move_axis(), inputs));
    case v1::View::kMatrixTranspose: return by(MatrixTransposeRule(inputs));
    case v1::View::kFlip:            return by(FlipRule(view.flip(), inputs));
    case v1::View::kSqueeze:         return by(SqueezeRule(view.squeeze(), inputs));
    case v1::View::kExpand:          return by(ExpandRule(view.expand(), inputs));
    case v1::View::kDiagonal:        return by(DiagonalRule(view.diagonal(), inputs));
    case v1::View::OP_NOT_SET:       break;
  }
  // clang-format on
  return Error(Reason::kInvalidArgument,
               "it has no op, or one that this server does not know");
}

}  // namespace

absl::StatusOr<CheckedOp> CheckView(absl::StatusOr<ViewRule> rule,
                                    const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(rule.status());
  TensorType result = {inputs[0].dtype,
                       (*rule)(Layout::RowMajor(inputs[0].shape)).shape};
  return CheckedOp{
      {std::move(result)},
      Kernel([rule = *std::move(rule)](const Context&, absl::Span<Tensor> x) {
        return Tensors{x[0].View(rule(x[0].layout()))};
      }),
      0};
}

absl::StatusOr<Layout> LayoutThrough(
    const google::protobuf::RepeatedPtrField<v1::View>& views,
    const Inputs& inputs) {
  if (views.size() > kMaxViews) {
    return LimitExceeded("views to write through", kMaxViews, views.size());
  }
  Layout layout = Layout::RowMajor(inputs[0].shape);
  for (int i = 0; i < views.size(); ++i) {
    const TensorType type = {inputs[0].dtype, layout.shape};
    absl::StatusOr<Layout> next =
        Viewed(views[i], inputs.With({{&type}}), layout);
    const absl::Status status =
        next.ok() ? Validate(next->shape) : next.status();
    if (!status.ok()) return WithPrefix(status, absl::StrCat("view ", i, ": "));
    layout = *std::move(next);
  }
  return layout;
}

absl::StatusOr<CheckedOp> CheckReshape(const v1::Reshape& op,
                                       const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Shape shape, ReshapedShape(op, inputs));
  // It keeps the default cost, because some layouts need a copy.
  return CheckedOp{
      {{inputs[0].dtype, shape}},
      Kernel([shape](const Context& context, absl::Span<Tensor> x) {
        return OneResult(Reshape(context, x[0], shape));
      })};
}

absl::StatusOr<ViewRule> PermuteRule(const v1::Permute& op,
                                     const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  const int rank = inputs[0].rank();
  if (op.axes().empty()) {
    Axes reversed = AllAxes(rank);
    absl::c_reverse(reversed);
    return Permuting(std::move(reversed));
  }
  if (op.axes_size() != rank) {
    return Error(Reason::kInvalidArgument,
                 "the order must list every axis, but has ", op.axes_size(),
                 ": ", inputs.Describe(0));
  }
  ABSL_ASSIGN_OR_RETURN(Axes axes, ResolveAxes(op.axes(), rank));
  return Permuting(std::move(axes));
}

absl::StatusOr<ViewRule> MoveAxisRule(const v1::MoveAxis& op,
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
  return Permuting(std::move(axes));
}

absl::StatusOr<ViewRule> MatrixTransposeRule(const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(ExpectOneStackOfMatrices(inputs));
  return ViewRule([](const Layout& layout) {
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

absl::StatusOr<ViewRule> FlipRule(const v1::OverAxes& op,
                                  const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(
      const Axes axes, ResolveAxes(op.has_axis(), op.axis(), inputs[0].rank()));
  return ViewRule([axes](Layout layout) {
    for (const int axis : axes) {
      const int64_t extent = layout.shape[axis];
      if (extent > 1) layout = layout.Sliced(axis, extent - 1, extent, -1);
    }
    return layout;
  });
}

absl::StatusOr<ViewRule> SqueezeRule(const v1::OverAxes& op,
                                     const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const Axes asked, ResolveAxes(op.has_axis(), op.axis(),
                                                      inputs[0].rank()));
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
  return ViewRule([axes](Layout layout) {
    for (const int axis : axes) layout = layout.Selected(axis, 0);
    return layout;
  });
}

absl::StatusOr<ViewRule> ExpandRule(const v1::OverAxes& op,
                                    const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  Axes axes = {0};
  if (op.has_axis()) {
    const int rank = inputs[0].rank() + op.axis().values_size();
    if (rank > kMaxRank) return LimitExceeded("rank", kMaxRank, rank);
    ABSL_ASSIGN_OR_RETURN(axes, ResolveAxes(op.axis().values(), rank));
    absl::c_sort(axes);
  }
  return ViewRule([axes](Layout layout) {
    for (const int axis : axes) layout = layout.Expanded(axis);
    return layout;
  });
}

absl::StatusOr<ViewRule> DiagonalRule(const v1::Diagonal& op,
                                      const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(ExpectOneStackOfMatrices(inputs));
  ABSL_ASSIGN_OR_RETURN(const int64_t k, inputs.Resolve(op.offset()));
  return ViewRule([k](const Layout& layout) { return DiagonalOf(layout, k); });
}

absl::StatusOr<CheckedOp> CheckUnstack(const v1::AlongAxis& op,
                                       const Inputs& inputs, int named) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(const int axis,
                        ResolveAxis(op.axis(), inputs[0].rank()));
  const int64_t count = std::min<int64_t>(inputs[0].shape[axis], named);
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

absl::StatusOr<CheckedOp> CheckSize(const v1::OverAxes& op,
                                    const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1));
  ABSL_ASSIGN_OR_RETURN(
      const Axes axes, ResolveAxes(op.has_axis(), op.axis(), inputs[0].rank()));
  int64_t size = 1;
  for (const int axis : axes) size *= inputs[0].shape[axis];
  return CheckedOp{
      {{Dtype::kI64}},
      Kernel([size](const Context& context, absl::Span<Tensor>) {
        return OneResult(Tensor::Of(context, Dtype::kI64, Scalar(size)));
      }),
      0};
}

}  // namespace tensord
