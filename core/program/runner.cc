#include "core/program/runner.h"

#include <algorithm>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/indexing/patched_part.h"
#include "core/program/warnings.h"
#include "core/tensor/names.h"

namespace tensord::program {
namespace {

// What `layout` shows of a row-major tensor, counting from its first element.
Tensor ViewWithin(const Tensor& whole, Layout layout) {
  layout.offset += whole.layout().offset;
  return whole.View(std::move(layout));
}

// Whether a step's check may read the value's element.
bool NeededAsNumber(const Value& value) {
  return value.awaited && value.type->count() == 1;
}

}  // namespace

absl::Status Runner::RunUntil(int end) {
  while (next_ < end && failure_.ok()) failure_ = RunStep(next_++);
  return failure_;
}

absl::Status Runner::RunStage(int begin, int end) {
  absl::Status status = RunUntil(end);
  // A fused step meets its hazards within a later one. They come before that
  // one's failure, which a stand-in may have caused.
  ABSL_RETURN_IF_ERROR(CollectWarnings(graph_, begin, end, warnings_));
  return status;
}

absl::StatusOr<Tensors> Runner::StopAt(int step) {
  ABSL_RETURN_IF_ERROR(RunUntil(step));
  Tensors inputs;
  for (const int input : graph_.steps[step].inputs) {
    ++graph_.values[input].uses;  // The step keeps its own.
    absl::StatusOr<Tensor> tensor = TakeTensor(input);
    if (!tensor.ok()) return failure_ = graph_.Blame(step, tensor.status());
    inputs.push_back(*std::move(tensor));
  }
  return inputs;
}

void Runner::Skip(Tensors results) {
  const Step& step = graph_.steps[next_++];
  for (const int parameter : step.parameters) Drop(parameter);
  for (const int input : step.inputs) Drop(input);
  for (size_t i = 0; i < results.size(); ++i) {
    Define(step, i, std::move(results[i]));
  }
}

absl::Status Runner::RunStep(int index) {
  Step& step = graph_.steps[index];
  if (!step.live) return absl::OkStatus();
  for (const int parameter : step.parameters) Drop(parameter);
  // The steps that a gradient adds are not the caller's own.
  const bool own =
      step.message == step.origin.message || step.origin.message->has_table();
  context_.set_alarm(own ? Alarm(step.hazards) : Alarm());
  absl::Status status =
      std::visit([&](const auto& compute) { return Run(step, compute); },
                 step.op->compute);
  if (status.ok() && !step.fused) status = context_.CheckCancelled();
  return status.ok() ? status : graph_.Blame(index, status);
}

absl::Status Runner::Run(const Step& step, const ops::Kernel& kernel) {
  Tensors inputs(step.op->ignores_elements ? 0 : step.inputs.size());
  if (inputs.empty()) {
    for (const int input : step.inputs) Drop(input);
  }
  // The first input comes last, since it may not have to be made.
  for (size_t i = 1; i < inputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(inputs[i], TakeTensor(step.inputs[i]));
  }
  if (const auto window =
          step.op->reach ? WindowOf(step.inputs[0]) : std::nullopt) {
    ABSL_ASSIGN_OR_RETURN(std::optional<Tensor> picked,
                          Pick(step, *window, absl::MakeSpan(inputs)));
    if (picked) {
      Drop(step.inputs[0]);
      Define(step, 0, *std::move(picked));
      return absl::OkStatus();
    }
  }
  if (!inputs.empty()) {
    ABSL_ASSIGN_OR_RETURN(inputs[0], TakeTensor(step.inputs[0]));
  }
  ABSL_ASSIGN_OR_RETURN(Tensors results,
                        kernel(context_, absl::MakeSpan(inputs)));
  for (size_t i = 0; i < results.size(); ++i)
    Define(step, i, std::move(results[i]));
  return absl::OkStatus();
}

absl::Status Runner::Run(const Step& step, const ops::Viewer& viewer) {
  const int input = step.inputs[0];
  ABSL_ASSIGN_OR_RETURN(const bool renamed, RenameStaged(step));
  if (renamed) return absl::OkStatus();
  const std::optional<Window> window = WindowOf(input);
  if (auto layout = window ? viewer(window->layout) : std::nullopt) {
    const int output = step.outputs[0];
    Value& result = graph_.values[output];
    result.view_of = window->value;
    result.data = kernels::Expression::Placeholder(step.op->results[0]);
    view_layouts_[output] = *std::move(layout);
    staged_.at(window->value).views.push_back(output);
    ++graph_.values[window->value].uses;
    Drop(input);
    return NeededAsNumber(result) ? ReadView(output) : absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(Tensor x, TakeTensor(input));
  std::optional<Layout> layout = viewer(x.layout());
  if (!layout) {
    ABSL_ASSIGN_OR_RETURN(x, kernels::Clone(context_, x));
    layout = viewer(x.layout());
  }
  Define(step, 0, x.View(*std::move(layout)));
  return absl::OkStatus();
}

absl::StatusOr<bool> Runner::RenameStaged(const Step& step) {
  const v1::Step& message = *step.message;
  if (!message.has_index() || !message.index().subscripts().empty())
    return false;
  const int from = step.inputs[0];
  const int to = step.outputs[0];
  Value& result = graph_.values[to];
  if (result.awaited || result.uses == 0) return false;
  ABSL_RETURN_IF_ERROR(ReadViewsOf(from));
  if (!staged_.contains(from)) return false;
  if (graph_.values[from].uses == 1) {
    Staged staged = std::move(staged_.extract(from).mapped());
    staged_.emplace(to, std::move(staged));
    result.data = Release(from);
    return true;
  }
  // Only one value can have the edits, so the stores take that one instead.
  if (std::ranges::count(graph_.stored, to) != result.uses) return false;
  std::ranges::replace(graph_.stored, to, from);
  graph_.values[from].uses += std::exchange(result.uses, 0) - 1;
  return true;
}

std::optional<Runner::Window> Runner::WindowOf(int value) const {
  const std::optional<int> viewed = graph_.values[value].view_of;
  const auto staged = staged_.find(viewed.value_or(value));
  if (staged == staged_.end()) return std::nullopt;
  if (viewed) return Window{*viewed, view_layouts_.at(value)};
  return Window{value, Layout::RowMajor(staged->second.patch.shape())};
}

absl::StatusOr<std::optional<Tensor>> Runner::Pick(const Step& step,
                                                   const Window& window,
                                                   absl::Span<Tensor> inputs) {
  ABSL_ASSIGN_OR_RETURN(
      std::optional<kernels::Selection> selection,
      step.op->reach(context_, window.layout, inputs.subspan(1)));
  if (!selection) return std::nullopt;
  selection->outer.offset += window.layout.offset;
  return ReadStaged(
      window, CountOf(selection->shape()),
      [&](kernels::VisitRun visit) {
        kernels::VisitSelected(*selection, visit);
      },
      [&](Tensor shown) -> absl::StatusOr<Tensor> {
        inputs[0] = std::move(shown);
        absl::StatusOr<Tensors> results =
            std::get<ops::Kernel>(step.op->compute)(context_, inputs);
        inputs[0] = Tensor();
        ABSL_RETURN_IF_ERROR(results.status());
        return std::move(results->front());
      });
}

absl::StatusOr<std::optional<Tensor>> Runner::ReadStaged(
    const Window& window, int64_t count,
    absl::FunctionRef<void(kernels::VisitRun)> reach,
    absl::FunctionRef<absl::StatusOr<Tensor>(Tensor)> read) {
  Staged& staged = staged_.at(window.value);
  const Tensor& base = *graph_.values[window.value].data->tensor();
  // Each read makes all the edits again, so after many a copy is quicker.
  if (staged.spent > base.bytes() && !context_.budget().ShortOf(base.bytes())) {
    return std::nullopt;
  }
  if (staged.copy || count > base.count() / 4) return std::nullopt;
  kernels::PatchedPart part(base, staged.patch);
  if (!part.worthwhile()) return std::nullopt;
  reach([&](int64_t begin, int64_t length) { part.Include(begin, length); });
  if (!part.worthwhile()) return std::nullopt;
  staged.spent += part.cost();
  return part.Read(context_, [&](const Tensor& patched) {
    return read(ViewWithin(patched, window.layout));
  });
}

absl::Status Runner::ReadView(int value) {
  Value& view = graph_.values[value];
  if (!view.view_of) return absl::OkStatus();
  const Window window = {*std::exchange(view.view_of, std::nullopt),
                         std::move(view_layouts_.extract(value).mapped())};
  if (staged_.contains(window.value)) {
    ABSL_ASSIGN_OR_RETURN(std::optional<Tensor> part,
                          ReadStaged(
                              window, window.layout.count(),
                              [&](kernels::VisitRun visit) {
                                kernels::VisitView(window.layout, visit);
                              },
                              [](Tensor shown) { return shown; }));
    if (part) {
      view.data = *std::move(part);
      Drop(window.value);
      return absl::OkStatus();
    }
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor whole, TakeTensor(window.value));
  view.data = ViewWithin(whole, window.layout);
  return absl::OkStatus();
}

absl::Status Runner::ReadViewsOf(int value) {
  const auto staged = staged_.find(value);
  if (staged == staged_.end()) return absl::OkStatus();
  for (const int view : std::exchange(staged->second.views, {})) {
    ABSL_RETURN_IF_ERROR(ReadView(view));
  }
  return absl::OkStatus();
}

absl::Status Runner::Run(const Step& step, const ops::Link& link) {
  ABSL_ASSIGN_OR_RETURN(auto inputs, TakeInputs(step));
  kernels::Expression result = link(absl::MakeSpan(inputs), context_.alarm());
  inputs.clear();  // So that the result can take over an input's buffer.
  kernels::Deferred::Evaluator evaluate;
  for (size_t i = 0; !evaluators_.empty() && i < step.inputs.size(); ++i) {
    if (auto found = evaluators_.extract(step.inputs[i])) {
      evaluate = std::move(found.mapped());
    }
  }
  if (evaluate && step.fused) {
    evaluators_.emplace(step.outputs[0], std::move(evaluate));
  } else if (evaluate) {
    ABSL_ASSIGN_OR_RETURN(result, evaluate(context_, std::move(result)));
  }
  if (!step.fused || result.scalar() != nullptr) {
    ABSL_ASSIGN_OR_RETURN(
        result, kernels::EvaluateInAnyOrder(context_, std::move(result)));
  }
  Define(step, 0, std::move(result));
  return absl::OkStatus();
}

absl::Status Runner::Run(const Step& step, const ops::Producer& producer) {
  Tensors inputs;
  for (const int input : step.inputs) {
    ABSL_ASSIGN_OR_RETURN(inputs.emplace_back(), TakeTensor(input));
  }
  ABSL_ASSIGN_OR_RETURN(kernels::Deferred deferred,
                        producer(context_, absl::MakeSpan(inputs)));
  if (step.fused) {
    evaluators_.emplace(step.outputs[0], std::move(deferred.evaluate));
    Define(step, 0, std::move(deferred.result));
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(Tensor result, std::move(deferred).Finish(context_));
  Define(step, 0, std::move(result));
  return absl::OkStatus();
}

absl::Status Runner::Run(const Step& step, const ops::Sink& sink) {
  ABSL_ASSIGN_OR_RETURN(auto inputs, TakeInputs(step));
  ABSL_ASSIGN_OR_RETURN(Tensor result, sink(context_, absl::MakeSpan(inputs)));
  Define(step, 0, std::move(result));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Runner::TakeToEdit(const Step& step, Staged& staged) {
  const int target = step.inputs[0];
  ABSL_RETURN_IF_ERROR(ReadViewsOf(target));
  Value& value = graph_.values[target];
  if (value.stored) staged.name = value.name;
  const auto found = staged_.find(target);
  if (found == staged_.end()) return TakeTensor(target);
  if (value.uses == 1) {
    staged = std::move(staged_.extract(found).mapped());
    return TakeTensor(target);
  }
  ABSL_ASSIGN_OR_RETURN(Tensor edited, TakeTensor(target));
  if (!step.origin.message->has_table() || !staged_.contains(target)) {
    return edited;
  }
  // The edits go on with the column, and the value's other uses get the copy.
  staged = std::move(staged_.extract(target).mapped());
  return *std::exchange(value.data, std::move(edited))->tensor();
}

absl::Status Runner::Run(const Step& step, const ops::Editor& editor) {
  Staged staged;
  ABSL_ASSIGN_OR_RETURN(Tensor base, TakeToEdit(step, staged));

  Tensors others;
  for (size_t i = 1; i < step.inputs.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(Tensor other, TakeTensor(step.inputs[i]));
    if (other.buffer() == base.buffer()) {
      ABSL_ASSIGN_OR_RETURN(
          const Tensor clone,
          kernels::Clone(context_, other.View(other.layout().Unbroadcast())));
      other = clone.View(clone.layout().BroadcastTo(other.shape()));
    } else if (!staged.name.empty()) {
      // The edit lives until the commit. A view would pin its whole tensor, so
      // that a patch of that one meanwhile had to copy it.
      ABSL_ASSIGN_OR_RETURN(other,
                            kernels::Compact(context_, std::move(other)));
    }
    others.push_back(std::move(other));
  }
  ABSL_ASSIGN_OR_RETURN(kernels::Edit edit,
                        editor(context_, absl::MakeSpan(others)));
  staged.patch.Add(std::move(edit));
  staged.of_table |= step.origin.message->has_table();
  if (std::exchange(staged.copy, std::nullopt)) staged.spent = 0;

  Value& result = graph_.values[step.outputs[0]];
  if (!staged.name.empty() && result.uses > 0 && !NeededAsNumber(result)) {
    result.data = std::move(base);
    staged_.emplace(step.outputs[0], std::move(staged));
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(result.data, staged.patch.Applied(context_, base));
  return absl::OkStatus();
}

absl::Status Runner::DetachFromColumns() {
  const auto detach = [this](int& value,
                             std::string_view name) -> absl::Status {
    const auto staged = staged_.find(value);
    if (staged == staged_.end() || !staged->second.of_table ||
        staged->second.name == name) {
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(Tensor copy, TakeTensor(value));
    value = graph_.AddGiven("", std::move(copy));
    graph_.values[value].uses = 1;
    return absl::OkStatus();
  };
  for (int& value : graph_.fetched) ABSL_RETURN_IF_ERROR(detach(value, ""));
  for (size_t i = 0; i < graph_.stored.size(); ++i) {
    ABSL_RETURN_IF_ERROR(detach(graph_.stored[i], graph_.stored_names[i]));
  }
  return absl::OkStatus();
}

absl::flat_hash_map<int, int> Runner::StoresToPatch() const {
  absl::flat_hash_map<int, int> stores;
  absl::flat_hash_map<int, int> uses;
  for (int i = 0; i < graph_.stored.size() && !staged_.empty(); ++i) {
    const int value = graph_.stored[i];
    const auto staged = staged_.find(value);
    if (staged == staged_.end()) continue;
    const bool own = staged->second.name == graph_.stored_names[i];
    if (own) stores[value] = i;
    if (own || IsPrivate(graph_.stored_names[i])) ++uses[value];
  }
  absl::erase_if(stores, [&](const auto& store) {
    return uses[store.first] != graph_.values[store.first].uses;
  });
  return stores;
}

absl::StatusOr<Outcome> Runner::Finish() {
  Outcome outcome = {.warnings = std::move(warnings_)};
  for (const auto* values : {&graph_.stored, &graph_.fetched}) {
    for (const int value : *values) ABSL_RETURN_IF_ERROR(ReadView(value));
  }
  if (!staged_.empty()) ABSL_RETURN_IF_ERROR(DetachFromColumns());
  const absl::flat_hash_map<int, int> patches = StoresToPatch();
  for (int i = 0; i < graph_.stored.size(); ++i) {
    const int value = graph_.stored[i];
    if (const auto patch = patches.find(value); patch != patches.end()) {
      Release(value);
      if (patch->second == i) {
        outcome.stored.emplace_back(std::move(staged_.at(value).patch));
      } else {
        outcome.stored.emplace_back(kernels::ResultOfPatch{patch->second});
      }
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, TakeTensor(value));
    ABSL_ASSIGN_OR_RETURN(outcome.stored.emplace_back(),
                          kernels::Compact(context_, std::move(tensor)));
  }
  for (const int value : graph_.fetched) {
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, TakeTensor(value));
    if (!patches.empty()) {
      // A fetched row must not make a patch copy the whole tensor that it
      // views.
      ABSL_ASSIGN_OR_RETURN(tensor,
                            kernels::Compact(context_, std::move(tensor)));
    }
    outcome.fetched.push_back(std::move(tensor));
  }
  return outcome;
}

kernels::Expression Runner::Release(int index) {
  Value& value = graph_.values[index];
  if (--value.uses > 0) return *value.data;
  kernels::Expression data = *std::move(value.data);
  value.data.reset();
  return data;
}

void Runner::Drop(int index) {
  Release(index);
  Value& value = graph_.values[index];
  if (value.uses > 0) return;
  staged_.erase(index);
  if (!value.view_of) return;
  view_layouts_.erase(index);
  Drop(*std::exchange(value.view_of, std::nullopt));
}

absl::StatusOr<kernels::Expression> Runner::Take(int value) {
  ABSL_RETURN_IF_ERROR(ReadView(value));
  const auto found = staged_.empty() ? staged_.end() : staged_.find(value);
  if (found == staged_.end()) return Release(value);
  Staged& staged = found->second;
  Value& taken = graph_.values[value];
  const bool stays = staged.of_table && taken.uses > 1;
  if (!staged.copy) {
    // With a second holder, the tensor is not written to.
    const Tensor holder = stays ? *taken.data->tensor() : Tensor();
    ABSL_ASSIGN_OR_RETURN(
        staged.copy, staged.patch.Applied(context_, *taken.data->tensor()));
  }
  if (stays) {
    --taken.uses;
    return *staged.copy;
  }
  taken.data = *std::move(staged.copy);
  staged_.erase(found);
  return Release(value);
}

absl::StatusOr<Tensor> Runner::TakeTensor(int value) {
  ABSL_ASSIGN_OR_RETURN(kernels::Expression data, Take(value));
  return kernels::Evaluate(context_, std::move(data));
}

absl::StatusOr<absl::InlinedVector<kernels::Expression, 3>> Runner::TakeInputs(
    const Step& step) {
  absl::InlinedVector<kernels::Expression, 3> inputs;
  for (const int input : step.inputs) {
    ABSL_ASSIGN_OR_RETURN(inputs.emplace_back(), Take(input));
  }
  return inputs;
}

void Runner::Define(const Step& step, size_t result, kernels::Expression data) {
  if (result >= step.outputs.size() || step.outputs[result] == Step::kDiscarded)
    return;
  Value& value = graph_.values[step.outputs[result]];
  value.Define(std::move(data));
  if (value.uses == 0) value.data.reset();
}

}  // namespace tensord::program
