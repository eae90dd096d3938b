#include "core/program/differentiation.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/ops/registry.h"
#include "core/program/value_names.h"

namespace tensord::program {
namespace {

// The steps by which a gradient's first input was computed from its others.
struct Path {
  std::vector<int> steps;  // In order.
  // The values that vary with those inputs.
  absl::flat_hash_set<int> active;
};

bool CanVary(const Value& value) {
  return !value.type || (IsInexact(value.type->dtype) &&
                         !(value.exact() && value.type->count() == 0));
}

absl::StatusOr<Path> FindPath(Graph& graph, const Step& gradient) {
  // A called program's gradient does not reach into its caller.
  const int depth = graph.Depth(gradient.origin);
  const auto xs = absl::MakeConstSpan(gradient.inputs).subspan(1);
  // Nothing that comes before all of them depends on any.
  int first = kMaxSteps;
  for (const int x : xs) first = std::min(first, graph.values[x].producer);
  std::vector<int> ancestors;
  absl::flat_hash_set<int> seen;
  for (std::vector<int> open = {gradient.inputs[0]}; !open.empty();) {
    const int producer = graph.values[open.back()].producer;
    open.pop_back();
    if (producer <= first || !seen.insert(producer).second) continue;
    const Step& step = graph.steps[producer];
    if (graph.Depth(step.origin) < depth || step.message->has_stop_gradient()) {
      continue;
    }
    ABSL_RETURN_IF_ERROR(
        graph.Spend(1 + step.inputs.size() + step.outputs.size()));
    ancestors.push_back(producer);
    open.insert(open.end(), step.inputs.begin(), step.inputs.end());
  }
  std::ranges::sort(ancestors);

  Path path;
  const auto activate = [&](int value) {
    if (value == Step::kDiscarded || !CanVary(graph.values[value]))
      return false;
    path.active.insert(value);
    return true;
  };
  for (const int x : xs) activate(x);
  for (const int index : ancestors) {
    const Step& step = graph.steps[index];
    const bool reached = std::ranges::any_of(
        step.inputs, [&](int input) { return path.active.contains(input); });
    if (reached && std::ranges::count_if(step.outputs, activate) > 0) {
      path.steps.push_back(index);
    }
  }
  return path;
}

bool IsChecked(const Graph& graph, const Step& step) {
  return step.op && std::ranges::all_of(step.outputs, [&](int output) {
           return output == Step::kDiscarded || graph.values[output].exact();
         });
}

// Checks the inputs that have a type, and gives it to their gradients. Returns
// whether all have.
absl::StatusOr<bool> CheckInputs(Graph& graph, const Step& gradient) {
  const int count = std::ssize(gradient.inputs) - 1;
  if (count < 1) {
    return Error(Reason::kInvalidArgument, "it takes at least 2 inputs, not ",
                 gradient.inputs.size());
  }
  ABSL_RETURN_IF_ERROR(CheckResultCount(count, gradient.outputs.size()));
  bool exact = true;
  for (int i = 0; i <= count; ++i) {
    const Value& input = graph.values[gradient.inputs[i]];
    exact &= input.exact();
    if (!input.exact()) continue;
    const auto refuse = [&](Reason reason, std::string_view rule) {
      const std::string name = NameOfInput(graph, gradient, i);
      return Error(reason, rule, ", but ",
                   name.empty() ? absl::StrCat("input ", i) : Quote(name),
                   " is ", *input.type);
    };
    if (!IsFloat(input.type->dtype)) {
      return refuse(Reason::kDtypeUnsupported,
                    "only real floating-point tensors have gradients");
    }
    // What was computed from it has been folded into constants.
    if (i > 0 && input.scalar() != nullptr && !input.name.empty()) {
      return refuse(Reason::kNotDifferentiable,
                    "a weak scalar has no gradient");
    }
    if (i == 0 && input.type->count() != 1) {
      return refuse(Reason::kShapeMismatch,
                    "the value to differentiate must be one number");
    }
    if (i == 0 || i > gradient.outputs.size()) continue;
    if (const int output = gradient.outputs[i - 1];
        output != Step::kDiscarded) {
      graph.values[output].type = input.type;
    }
  }
  return exact;
}

// Walks a path backwards, and adds what each step's rule asks for to the end of
// the graph.
class Differentiation final : public ops::Backward {
 public:
  Differentiation(Graph& graph, const Step& gradient, const Path& path)
      : graph_(graph), request_(gradient), path_(path) {}

  absl::Status Run() {
    const int y = request_.inputs[0];
    Accumulate(y, {Full(TermOf(y).type(), 1)});
    for (const int index : std::views::reverse(path_.steps)) {
      step_ = graph_.steps[index];
      const absl::Status status = ApplyRule();
      if (status.ok()) continue;
      return WithPrefix(
          graph_.Blame(step_.origin, status, graph_.Depth(request_.origin)),
          "through ");
    }
    for (size_t i = 0; i < request_.outputs.size(); ++i) {
      if (request_.outputs[i] == Step::kDiscarded) continue;
      const ops::Term x = TermOf(request_.inputs[i + 1]);
      const auto found = gradients_.find(x.value());
      const ops::Term result =
          found != gradients_.end() ? found->second.sum : Zeros(x.type());
      // A cast that changes nothing gives the result its number, and fuses.
      v1::Step cast;
      cast.mutable_cast()->set_dtype(ops::ToProto(x.dtype()));
      Add({.message = Own(std::move(cast)), .outputs = {request_.outputs[i]}},
          {result});
    }
    return status_;
  }

  int input_count() const override { return std::ssize(step_.inputs); }
  int output_count() const override { return std::ssize(step_.op->results); }
  ops::Term input(int index) override { return TermOf(step_.inputs[index]); }

  const Scalar* weak(int index) const override {
    return index < std::ssize(weak_) && weak_[index] ? &*weak_[index] : nullptr;
  }

  ops::Term output(int index) override {
    if (Output(index) != Step::kDiscarded) return TermOf(Output(index));
    std::vector<ops::Term> inputs;
    for (const int value : step_.inputs) inputs.push_back(TermOf(value));
    return Add({.message = step_.message,
                .outputs = NewValues(index + 1),
                .op = step_.op},
               inputs)
        .back();
  }

  ops::Term gradient(int index) override {
    const TensorType& type = step_.op->results[index];
    if (!has_gradient(index)) return Zeros(type);
    return ops::Cast(gradients_.at(Output(index)).sum, type.dtype);
  }

  bool has_gradient(int index) const override {
    return gradients_.contains(Output(index));
  }

  bool wants(int index) const override {
    return path_.active.contains(step_.inputs[index]);
  }

  void Give(int index, const ops::Term& term) override {
    if (!wants(index)) return;
    const TensorType type = input(index).type();
    std::optional<ops::Term> mask = MaskOfResult(index);
    const ops::Term kept = mask ? ops::Where(*mask, term, 0) : term;
    if (step_.message->elementwise().function() ==
        v1::Elementwise::FUNCTION_WHERE) {
      const ops::Term taken =
          index == 1 ? input(0) : ops::Apply("logical_not", {input(0)});
      mask = mask ? ops::Apply("logical_and", {*mask, taken}) : taken;
    }
    if (mask && !BroadcastsTo(mask->shape(), type.shape)) mask.reset();
    Accumulate(
        step_.inputs[index],
        {ops::Cast(ops::Unbroadcast(kept, type.shape), type.dtype), mask});
  }

  std::vector<ops::Term> Emit(v1::Step step, ops::Terms inputs,
                              int count) override {
    for (int i = 0; i < count; ++i) step.add_outputs();
    return Add({.message = Own(std::move(step)), .outputs = NewValues(count)},
               inputs);
  }

  ops::Term Again(ops::Terms inputs) override {
    const ops::Term result =
        Add({.message = step_.message, .outputs = NewValues(1)}, inputs)[0];
    Value& value = graph_.values[result.value()];
    if (!value.exact()) {
      value.type->shape = graph_.values[Output(0)].type->shape;
    }
    return TermOf(result.value());
  }

  std::vector<ops::Term> EmitChecked(ops::CheckedOp op,
                                     ops::Terms inputs) override {
    return Add({.message = &v1::Step::default_instance(),
                .outputs = NewValues(op.results.size()),
                .op = std::make_shared<const ops::CheckedOp>(std::move(op))},
               inputs);
  }

  absl::StatusOr<int64_t> Resolve(const v1::Integer& integer) override {
    if (!integer.has_local()) return integer.value();
    for (const Binding& binding : step_.bindings) {
      const auto& data = graph_.values[binding.value].data;
      if (binding.name != integer.local() || !data) continue;
      if (data->scalar()) return data->scalar()->As<int64_t>();
      if (data->tensor()) return data->tensor()->At(0).As<int64_t>();
    }
    return Error(Reason::kInternal, "the op did not read ",
                 Quote(integer.local()));
  }

 private:
  struct Gradient {
    // In f32 once a half has several terms, since it may have very many.
    ops::Term sum;
    // False at the elements that a `where` left out of every term. Their
    // gradient of 0 must stay 0, even where a derivative is not finite.
    std::optional<ops::Term> mask;
  };

  // The mask of the step's result, if it applies to that input element by
  // element.
  std::optional<ops::Term> MaskOfResult(int input) const {
    const v1::Step& op = *step_.message;
    if (op.has_elementwise() || op.has_cast() || op.has_nan_to_num() ||
        (op.has_activation() && input == 0)) {
      return gradients_.at(Output(0)).mask;
    }
    return std::nullopt;
  }

  absl::Status ApplyRule() {
    if (std::ranges::none_of(step_.outputs, [this](int output) {
          return gradients_.contains(output);
        })) {
      return absl::OkStatus();
    }
    weak_.assign(step_.inputs.size(), std::nullopt);
    for (int i = 0; i < input_count(); ++i) {
      const Value& value = graph_.values[step_.inputs[i]];
      if (wants(i) && IsComplex(value.type->dtype)) {
        return ops::NoRuleFor("complex numbers");
      }
      if (value.scalar() != nullptr) weak_[i] = *value.scalar();
    }
    ABSL_RETURN_IF_ERROR(graph_.Spend(output_count()));
    const absl::Status status = ops::Differentiate(*step_.message, *this);
    return status_.ok() ? status : status_;
  }

  int Output(int index) const {
    return index < std::ssize(step_.outputs) ? step_.outputs[index]
                                             : Step::kDiscarded;
  }

  ops::Term TermOf(int value) {
    return {*this, value, *graph_.values[value].type};
  }

  void Accumulate(int value, const Gradient& more) {
    const auto [entry, first] = gradients_.try_emplace(value, more);
    if (first) return;
    auto& [sum, mask] = entry->second;
    sum = ops::Cast(sum, ComputeDtype(sum.dtype())) + more.sum;
    if (mask && more.mask) {
      mask = ops::Apply("logical_or", {*mask, *more.mask});
    } else {
      mask.reset();
    }
  }

  const v1::Step* Own(v1::Step step) {
    auto owned = std::make_shared<const v1::Step>(std::move(step));
    graph_.owned.push_back(owned);
    return owned.get();
  }

  absl::InlinedVector<int, 1> NewValues(int count) {
    absl::InlinedVector<int, 1> values(count);
    for (int& value : values) {
      value = graph_.AddValue({.type = TensorType{Dtype::kF64}});
    }
    return values;
  }

  // Completes and adds a step that has its message and outputs.
  std::vector<ops::Term> Add(Step step, ops::Terms inputs) {
    const auto outputs = step.outputs;
    if (status_.ok()) status_ = TryAdd(std::move(step), inputs);
    std::vector<ops::Term> results;
    results.reserve(outputs.size());
    for (const int output : outputs) results.push_back(TermOf(output));
    return results;
  }

  absl::Status TryAdd(Step step, ops::Terms inputs) {
    step.origin = request_.origin;
    step.bindings = step_.bindings;
    ABSL_RETURN_IF_ERROR(graph_.Spend(inputs.size() + step.bindings.size()));
    for (const ops::Term& input : inputs) {
      step.inputs.push_back(input.backward() != nullptr
                                ? input.value()
                                : graph_.AddGiven("", input.number()));
    }
    for (size_t i = 0; step.op && i < step.outputs.size(); ++i) {
      graph_.values[step.outputs[i]].type = step.op->results[i];
    }
    ABSL_ASSIGN_OR_RETURN(const int index, graph_.AddStep(std::move(step)));
    if (graph_.steps[index].op) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const bool checked, graph_.Check(index));
    if (checked) return absl::OkStatus();
    return Error(Reason::kInternal, "its rule adds a step that waits for data");
  }

  Graph& graph_;
  const Step& request_;
  const Path& path_;
  absl::flat_hash_map<int, Gradient> gradients_;  // By their values.
  // The step being differentiated, and its scalars. They are copies, since the
  // graph grows.
  Step step_;
  std::vector<std::optional<Scalar>> weak_;
  absl::Status status_;  // The first failure to add a step.
};

}  // namespace

absl::StatusOr<bool> ExpandGradient(Graph& graph, int index) {
  const Step gradient = graph.steps[index];
  ABSL_ASSIGN_OR_RETURN(const bool exact, CheckInputs(graph, gradient));
  if (!exact) return false;
  ABSL_ASSIGN_OR_RETURN(const Path path, FindPath(graph, gradient));
  for (const int step : path.steps) {
    if (!IsChecked(graph, graph.steps[step])) return false;
  }

  std::vector<Step> later(
      std::make_move_iterator(graph.steps.begin() + index + 1),
      std::make_move_iterator(graph.steps.end()));
  graph.steps.resize(index);
  ABSL_RETURN_IF_ERROR(Differentiation(graph, gradient, path).Run());
  for (Step& step : later) {
    ABSL_RETURN_IF_ERROR(graph.AddStep(std::move(step)).status());
  }
  return true;
}

absl::Status HoldForGradients(Graph& graph, int begin) {
  // Each late expansion moves the steps after it, and counts all uses again.
  ABSL_RETURN_IF_ERROR(graph.Spend(graph.steps.size() / 4));
  for (Step& gradient : absl::MakeSpan(graph.steps).subspan(begin)) {
    if (!gradient.message->has_gradient()) continue;
    ABSL_ASSIGN_OR_RETURN(const Path path, FindPath(graph, gradient));
    auto& held = gradient.parameters;
    held.clear();
    for (const int index : path.steps) {
      const Step& step = graph.steps[index];
      held.insert(held.end(), step.inputs.begin(), step.inputs.end());
      std::ranges::remove_copy(step.outputs, std::back_inserter(held),
                               Step::kDiscarded);
      for (const Binding& binding : step.bindings) {
        held.push_back(binding.value);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tensord::program
