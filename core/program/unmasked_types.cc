#include "core/program/unmasked_types.h"

#include <algorithm>
#include <utility>

#include "core/ops/registry.h"

namespace tensord::program {

std::optional<int> MaskedAxis(const Graph& graph, const Step& step) {
  if (!step.op || !step.message->has_index() || step.inputs.size() != 2) {
    return std::nullopt;
  }
  const auto keeps_axes = [](const v1::Subscript& subscript) {
    return subscript.has_tensor() || subscript.has_ellipsis() ||
           (subscript.has_slice() && subscript.slice().ByteSizeLong() == 0);
  };
  const Shape& result = step.op->results[0].shape;
  const auto axis = std::ranges::find(result, kUnknownExtent) - result.begin();
  if (axis == std::ssize(result) ||
      !std::ranges::all_of(step.message->index().subscripts(), keeps_axes)) {
    return std::nullopt;
  }
  const Shape& mask = graph.values[step.inputs[1]].type->shape;
  const Shape& whole = graph.values[step.inputs[0]].type->shape;
  if (mask.size() != 1 || mask[0] != whole[axis]) return std::nullopt;
  return static_cast<int>(axis);
}

const TensorType* UnmaskedTypes::TypeOf(int index) {
  const Value& value = graph_.values[index];
  if (value.exact()) return &*value.type;
  if (value.producer == Value::kGiven) return nullptr;
  const Step& step = graph_.steps[value.producer];
  if (MaskedAxis(graph_, step)) return TypeOf(step.inputs[0]);
  constexpr size_t kMostSteps = 64;
  if (step.op || ops_.size() == kMostSteps) return nullptr;
  if (ops_.try_emplace(index).second) {
    auto op = Check(step);
    ops_[index] = std::move(op);
  }
  const ops::CheckedOp* op = ops_[index].get();
  return op != nullptr ? op->results.data() : nullptr;
}

const ops::CheckedOp& UnmaskedTypes::OpOf(int value) const {
  const Step& step = graph_.steps[graph_.values[value].producer];
  return step.op ? *step.op : *ops_.at(value);
}

std::shared_ptr<const ops::CheckedOp> UnmaskedTypes::Check(const Step& step) {
  if (step.outputs.size() != 1 || step.message->has_gradient()) return nullptr;
  absl::InlinedVector<ops::Input, 3> inputs;
  bool masked = false;
  for (const int input : step.inputs) {
    const TensorType* type = TypeOf(input);
    if (type == nullptr) return nullptr;
    inputs.push_back({.type = type, .weak = graph_.values[input].scalar()});
    masked |= !graph_.values[input].exact();
  }
  const auto no_local = [](std::string_view) -> absl::StatusOr<ops::Input> {
    return ops::Inputs::NotYetKnown();
  };
  if (!masked) return nullptr;
  absl::StatusOr<ops::CheckedOp> op =
      ops::CheckOp(*step.message, ops::Inputs(inputs, no_local));
  if (!op.ok() || op->results.size() != 1 ||
      !Validate(op->results[0].shape).ok()) {
    return nullptr;
  }
  return std::make_shared<const ops::CheckedOp>(*std::move(op));
}

}  // namespace tensord::program
