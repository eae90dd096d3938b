#include "core/ops/through.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include "core/ops/registry.h"

namespace tensord {
namespace {

constexpr int kMaxViews = 1024;

absl::StatusOr<Layout> Viewed(const v1::View& view, const Inputs& inputs,
                              const Layout& layout) {
  if (std::ranges::any_of(view.index().subscripts(),
                          &v1::Subscript::has_tensor)) {
    return Error(Reason::kInvalidArgument,
                 "a `tensor` subscript gives a copy, not a view");
  }
  const TensorType type = {inputs[0].dtype, layout.shape};
  const v1::Step step = StepOf(view);
  ABSL_ASSIGN_OR_RETURN(const CheckedOp op,
                        CheckOp(step, inputs.With({{&type}})));
  const Shape& shape = op.results[0].shape;
  ABSL_RETURN_IF_ERROR(Validate(shape));
  std::optional<Layout> viewed = std::get<Viewer>(op.compute)(layout);
  if (viewed) return *std::move(viewed);
  return Error(Reason::kShapeMismatch, "the shape ", ShapeText(shape),
               " would need a copy of the view before it, which is ", type,
               " with strides ", ShapeText(layout.strides));
}

}  // namespace

v1::Step StepOf(const v1::View& view) {
  v1::Step step;
  if (view.op_case() == v1::View::OP_NOT_SET) return step;
  // An op has the same number in both.
  const auto* from = v1::View::descriptor()->FindFieldByNumber(view.op_case());
  const auto* to = v1::Step::descriptor()->FindFieldByNumber(view.op_case());
  v1::Step::GetReflection()->MutableMessage(&step, to)->CopyFrom(
      v1::View::GetReflection()->GetMessage(view, from));
  return step;
}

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

}  // namespace tensord
