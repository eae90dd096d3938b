// Ops that read or write a selection of a tensor.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/kernels/indexing/selection.h"
#include "core/ops/expect.h"
#include "core/ops/families.h"
#include "core/ops/subscripts.h"
#include "core/ops/views.h"
#include "core/tensor/strings.h"

namespace tensord::ops {
namespace {

// `shape` with `axis` replaced by the axes of `indices`.
Shape TakenShape(Shape shape, ShapeView indices, int axis) {
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(),
               indices.end());
  return shape;
}

// The shape of the first input's elements at the second's indices along `axis`.
absl::StatusOr<Shape> AlongAxisShape(const Inputs& inputs, int axis) {
  Shape others = inputs[0].shape;
  others[axis] = 1;
  auto shape = BroadcastShapes(others, inputs[1].shape);
  if (shape.ok() && inputs[1].rank() == inputs[0].rank()) return shape;
  return Error(Reason::kShapeMismatch,
               "the indices must have the tensor's rank, and broadcast with it "
               "except along axis ",
               axis, ": ", inputs.Describe(0), ", ", inputs.Describe(1));
}

// `values` without the leading axes of extent 1 that it has beyond `rank`.
Layout WithoutSpareAxes(Layout values, int rank) {
  while (values.rank() > rank && values.shape[0] == 1) {
    values = values.Selected(0, 0);
  }
  return values;
}

// Whether input `index` can be written into a selection of the first input, as
// far as the selection's shape is known.
absl::Status ExpectValues(const Inputs& inputs, int index,
                          const Shape& selected) {
  const int rank = selected.size();
  const Shape values =
      WithoutSpareAxes(Layout::RowMajor(inputs[index].shape), rank).shape;
  Shape known = selected;
  for (int back = 1; back <= rank; ++back) {
    if (known[rank - back] != kUnknownExtent) continue;
    known[rank - back] =
        back <= values.size() ? values[values.size() - back] : 1;
  }
  ABSL_RETURN_IF_ERROR(Validate(known));
  if (!BroadcastsTo(values, known)) {
    return Error(Reason::kShapeMismatch, inputs.Describe(index),
                 ", which does not broadcast to the selection's shape ",
                 ShapeText(known));
  }
  return ExpectUnchanged(inputs, index, inputs[0].dtype);
}

absl::StatusOr<CheckedOp> CheckIndex(const v1::Index& op,
                                     const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(Subscripts subscripts,
                        Subscripts::Check(op.subscripts(), inputs, 1));
  CheckedOp checked = {
      .results = {{inputs[0].dtype, subscripts.shape()}},
      .cost = SaturatingMultiply(subscripts.cost(), kernels::kJumpCost)};
  if (subscripts.is_view()) {
    checked.compute =
        Viewer([subscripts = std::move(subscripts)](const Layout& layout) {
          return subscripts.View(layout);
        });
    return checked;
  }
  checked.reach = [subscripts](const Context& context, const Layout& layout,
                               absl::Span<const Tensor> others) {
    return subscripts.Select(context, layout, others);
  };
  checked.compute =
      Kernel([subscripts = std::move(subscripts)](
                 const Context& context,
                 absl::Span<Tensor> x) -> absl::StatusOr<Tensors> {
        ABSL_ASSIGN_OR_RETURN(
            const kernels::Selection selection,
            subscripts.Select(context, x[0].layout(), x.subspan(1)));
        return OneResult(kernels::Gather(context, x[0], selection));
      });
  return checked;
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

// Whether constant subscripts take the first axis whole, and leave it first.
bool KeepsFirstAxis(const v1::Index& op, int rank) {
  const v1::Subscript& first = op.subscripts(0);
  if (!first.has_ellipsis()) {
    return first.has_slice() && first.slice().ByteSizeLong() == 0;
  }
  const auto takes_axis = [](const v1::Subscript& subscript) {
    return subscript.has_at() || subscript.has_slice();
  };
  return std::ranges::count_if(op.subscripts(), takes_axis) < rank;
}

// Of tensor subscripts only `table[ids]`: others may move the first axis.
bool BatchIndex(const v1::Index& op, const Batch& batch) {
  if (op.subscripts().empty()) return true;
  if (batch.input_count() == 1) {
    return KeepsFirstAxis(op, batch.input(0).rank());
  }
  return batch.input_count() == 2 && batch.Only(1) &&
         op.subscripts(0).has_tensor() && IsInteger(batch.input(1).dtype);
}

absl::StatusOr<CheckedOp> CheckStopGradient(const Inputs& inputs) {
  return CheckIndex(v1::Index::default_instance(), inputs);
}

// The edit that copies `values` into what `view` shows of a row-major tensor.
absl::StatusOr<kernels::Edit> WriteView(const Context& context,
                                        const TensorType& type,
                                        const Layout& view, Tensor values) {
  ABSL_ASSIGN_OR_RETURN(values,
                        kernels::ValuesToWrite(context, std::move(values),
                                               {type.dtype, view.shape}));
  const int64_t text_bytes = HeldTextBytes(values);
  return kernels::Edit{
      type.shape, true,
      [view, values = std::move(values)](const Context& context,
                                         const Tensor& target) {
        Layout placed = view;
        placed.offset += target.layout().offset;
        return kernels::Copy(context, values, target.View(std::move(placed)));
      },
      [view](kernels::VisitRun visit) { kernels::VisitView(view, visit); },
      text_bytes};
}

constexpr int kMaxViews = 1024;

absl::StatusOr<Layout> Viewed(const v1::View& view, const Inputs& inputs,
                              const Layout& layout) {
  if (std::ranges::any_of(view.index().subscripts(),
                          &v1::Subscript::has_tensor)) {
    return Error(Reason::kInvalidArgument,
                 "a `tensor` subscript gives a copy, not a view");
  }
  const TensorType type = {inputs[0].dtype, layout.shape};
  const Input input = {&type};
  const Inputs alone = inputs.With({&input, 1});
  ABSL_ASSIGN_OR_RETURN(const CheckedOp op,
                        view.has_index() ? CheckIndex(view.index(), alone)
                                         : CheckView(view, alone));
  const Shape& shape = op.results[0].shape;
  ABSL_RETURN_IF_ERROR(Validate(shape));
  std::optional<Layout> viewed = std::get<Viewer>(op.compute)(layout);
  if (viewed) return *std::move(viewed);
  return Error(Reason::kShapeMismatch, "the shape ", ShapeText(shape),
               " would need a copy of the view before it, which is ", type,
               " with strides ", ShapeText(layout.strides));
}

// The layout that `views`, taken in turn, give the first input if that is
// row-major. No element is in it twice.
absl::StatusOr<Layout> LayoutThrough(
    const google::protobuf::RepeatedPtrField<v1::View>& views,
    const Inputs& inputs) {
  if (views.size() > kMaxViews) {
    return LimitExceeded("views to write through", kMaxViews, views.size());
  }
  Layout layout = Layout::RowMajor(inputs[0].shape);
  for (int i = 0; i < views.size(); ++i) {
    absl::StatusOr<Layout> next = Viewed(views[i], inputs, layout);
    if (!next.ok())
      return WithPrefix(next.status(), absl::StrCat("view ", i, ": "));
    layout = *std::move(next);
  }
  return layout;
}

// Checks the subscripts of a write against the view that they select from.
absl::StatusOr<Subscripts> SubscriptsOf(const v1::Write& op,
                                        const Inputs& inputs,
                                        const Shape& viewed) {
  if (op.through().empty())
    return Subscripts::Check(op.subscripts(), inputs, 2);
  const TensorType type = {inputs[0].dtype, viewed};
  std::vector<Input> replaced(inputs.all().begin(), inputs.all().end());
  replaced[0] = {&type};
  return Subscripts::Check(op.subscripts(), inputs.With(replaced), 2);
}

absl::StatusOr<CheckedOp> CheckWrite(const v1::Write& op,
                                     const Inputs& inputs) {
  if (inputs.size() == 0) return inputs.Expect(2, Inputs::kAnyNumber);
  ABSL_ASSIGN_OR_RETURN(Layout view, LayoutThrough(op.through(), inputs));
  ABSL_ASSIGN_OR_RETURN(Subscripts subscripts,
                        SubscriptsOf(op, inputs, view.shape));
  ABSL_RETURN_IF_ERROR(ExpectValues(inputs, 1, subscripts.shape()));
  const TensorType& type = inputs[0];
  CheckedOp checked = {
      .results = {type},
      .cost = SaturatingMultiply(subscripts.cost(), kernels::kJumpCost)};
  checked.compute =
      Editor([type, view = std::move(view), subscripts = std::move(subscripts)](
                 const Context& context,
                 absl::Span<Tensor> others) -> absl::StatusOr<kernels::Edit> {
        Tensor values = others[0].View(
            WithoutSpareAxes(others[0].layout(), subscripts.shape().size()));
        if (subscripts.is_view()) {
          return WriteView(context, type, subscripts.View(view),
                           std::move(values));
        }
        ABSL_ASSIGN_OR_RETURN(
            kernels::Selection selection,
            subscripts.Select(context, view, others.subspan(1)));
        selection.outer.offset += view.offset;
        return kernels::Scatter(context, type, std::move(selection),
                                std::move(values), kernels::Combine::kReplace);
      });
  return checked;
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

absl::StatusOr<CheckedOp> CheckTake(const v1::AlongAxis& op,
                                    const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_RETURN_IF_ERROR(ExpectIntegers(inputs, 1, "indices"));
  const Shape shape =
      op.has_axis() ? inputs[0].shape : Shape{inputs[0].count()};
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.axis(), shape.size()));
  TensorType type = {inputs[0].dtype, TakenShape(shape, inputs[1].shape, axis)};
  ABSL_RETURN_IF_ERROR(Validate(type.shape));
  const int64_t flattening = shape == inputs[0].shape ? 0 : inputs[0].count();
  const int64_t cost = SaturatingMultiply(
      flattening + inputs[1].count() + type.count(), kernels::kJumpCost);
  return CheckedOp{
      {std::move(type)},
      Kernel([=](const Context& context,
                 absl::Span<Tensor> x) -> absl::StatusOr<Tensors> {
        ABSL_ASSIGN_OR_RETURN(x[0], kernels::Reshape(context, x[0], shape));
        return OneResult(kernels::Take(context, x[0], x[1], axis));
      }),
      cost,
      [=](const Context& context, const Layout& layout,
          absl::Span<const Tensor> others)
          -> absl::StatusOr<std::optional<kernels::Selection>> {
        const std::optional<Layout> reshaped = layout.Reshaped(shape);
        if (!reshaped) return std::nullopt;
        return kernels::SelectSlices(context, *reshaped, others[0], axis);
      }};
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

bool BatchTake(const v1::AlongAxis& op, const Batch& batch) {
  if (batch.Only(1)) return IsFirstAxis(op.axis(), batch.input(0));
  return batch.Spares({op.axis()});
}

absl::StatusOr<CheckedOp> CheckTakeAlongAxis(const v1::AlongAxis& op,
                                             const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(2));
  ABSL_RETURN_IF_ERROR(ExpectIntegers(inputs, 1, "indices"));
  ABSL_ASSIGN_OR_RETURN(
      const int axis,
      ResolveAxis(op.has_axis() ? op.axis() : -1, inputs[0].rank()));
  ABSL_ASSIGN_OR_RETURN(Shape shape, AlongAxisShape(inputs, axis));
  return CheckedOp{
      {{inputs[0].dtype, std::move(shape)}},
      Kernel([axis](const Context& context, absl::Span<Tensor> x) {
        return OneResult(kernels::TakeAlongAxis(context, x[0], x[1], axis));
      })};
}

bool BatchTakeAlongAxis(const v1::AlongAxis& op, const Batch& batch) {
  return batch.Broadcasts() &&
         !IsFirstAxis(op.has_axis() ? op.axis() : -1, batch.result());
}

template <kernels::Combine kCombine>
absl::StatusOr<CheckedOp> CheckScatter(const v1::AlongAxis& op,
                                       const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(3));
  const TensorType& type = inputs[0];
  if (kCombine == kernels::Combine::kAdd && type.dtype == Dtype::kBool) {
    return Error(Reason::kDtypeUnsupported,
                 "cannot add to bools: ", inputs.Describe(0));
  }
  if (kCombine != kernels::Combine::kAdd && IsComplex(type.dtype)) {
    return Error(Reason::kDtypeUnsupported,
                 "complex numbers have no order: ", inputs.Describe(0));
  }
  ABSL_RETURN_IF_ERROR(ExpectIntegers(inputs, 1, "indices"));
  ABSL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(op.axis(), type.rank()));
  const bool slices = inputs[1].rank() <= 1;
  ABSL_ASSIGN_OR_RETURN(const Shape shape,
                        slices ? TakenShape(type.shape, inputs[1].shape, axis)
                               : AlongAxisShape(inputs, axis));
  ABSL_RETURN_IF_ERROR(ExpectValues(inputs, 2, shape));
  const auto select = slices ? kernels::SelectSlices : kernels::SelectAlongAxis;
  return CheckedOp{
      {type},
      Editor([=, rank = shape.size()](
                 const Context& context,
                 absl::Span<Tensor> others) -> absl::StatusOr<kernels::Edit> {
        ABSL_ASSIGN_OR_RETURN(
            kernels::Selection selection,
            select(context, Layout::RowMajor(type.shape), others[0], axis));
        return kernels::Scatter(
            context, type, std::move(selection),
            others[1].View(WithoutSpareAxes(others[1].layout(), rank)),
            kCombine);
      }),
      SaturatingMultiply(inputs[1].count() + CountOf(shape),
                         kernels::kJumpCost)};
}

// The elements of `x`, which has the shape of a scatter's result, that its
// values go to.
Term Reached(const v1::AlongAxis& op, Backward& b, const Term& x) {
  v1::Step take;
  (b.input(1).rank() <= 1 ? take.mutable_take()
                          : take.mutable_take_along_axis())
      ->set_axis(op.axis());
  return b.Emit(std::move(take), {x, b.input(1)});
}

absl::Status DifferentiateScatterAdd(const v1::AlongAxis& op, Backward& b) {
  b.Give(0, b.gradient());
  if (b.wants(2)) b.Give(2, Reached(op, b, b.gradient()));
  return absl::OkStatus();
}

// Those that tie for an extreme share its gradient evenly, as in `max`.
absl::Status DifferentiateScatterExtreme(const v1::AlongAxis& op, Backward& b) {
  const Term y = b.output();
  const Term kept = Apply("equal", {b.input(0), y});
  const Term taken =
      Apply("equal", {Cast(b.input(2), y.dtype()), Reached(op, b, y)});
  v1::Step add;
  add.mutable_scatter_add()->set_axis(op.axis());
  const Dtype dtype = ComputeDtype(y.dtype());
  const Term ties = b.Emit(std::move(add),
                           {Cast(kept, dtype), b.input(1), Cast(taken, dtype)});
  const Term share = b.gradient() / Apply("maximum", {ties, 1});
  b.Give(0, Where(kept, share, 0));
  if (b.wants(2)) b.Give(2, Where(taken, Reached(op, b, share), 0));
  return absl::OkStatus();
}

}  // namespace

OpDefs IndexingOps() {
  return {
      Declare(&v1::Step::index, {.check = CheckIndex,
                                 .strings = CheckIndex,
                                 .gradient = DifferentiateIndex,
                                 .batch = BatchIndex}),
      Declare(&v1::Step::stop_gradient, {.signatures = {"stop_gradient(x)"},
                                         .check = CheckStopGradient,
                                         .strings = CheckStopGradient,
                                         .batch = BatchElementwise}),
      Declare(&v1::Step::write, {.check = CheckWrite,
                                 .strings = CheckWrite,
                                 .gradient = DifferentiateWrite}),
      Declare(&v1::Step::take, {.signatures = {"take(x, indices, axis)"},
                                .check = CheckTake,
                                .strings = CheckTake,
                                .gradient = DifferentiateTake,
                                .batch = BatchTake}),
      Declare(&v1::Step::take_along_axis,
              {.signatures = {"take_along_axis(x, indices, axis)"},
               .check = CheckTakeAlongAxis,
               .strings = CheckTakeAlongAxis,
               .gradient = DifferentiateSelection,
               .batch = BatchTakeAlongAxis}),
      Declare(&v1::Step::scatter_add,
              {.signatures = {"scatter_add(x, indices, values, axis)"},
               .check = CheckScatter<kernels::Combine::kAdd>,
               .gradient = DifferentiateScatterAdd}),
      Declare(&v1::Step::scatter_min,
              {.signatures = {"scatter_min(x, indices, values, axis)"},
               .check = CheckScatter<kernels::Combine::kMin>,
               .gradient = DifferentiateScatterExtreme}),
      Declare(&v1::Step::scatter_max,
              {.signatures = {"scatter_max(x, indices, values, axis)"},
               .check = CheckScatter<kernels::Combine::kMax>,
               .gradient = DifferentiateScatterExtreme}),
  };
}

}  // namespace tensord::ops
