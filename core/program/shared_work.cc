#include "core/program/shared_work.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/hash/hash.h"
#include "core/program/joint_run.h"
#include "core/program/plan_state.h"
#include "core/runtime/pacer.h"

namespace tensord::program {
namespace {

// Reading an element in a pass takes as long as using it for so many shares.
constexpr int64_t kCostOfReading = 4;
// A pass over fewer elements is over before another call could join it.
constexpr int64_t kLeastElements = 1 << 18;
// Sharing must save this part of the cost of the steps up to its end.
constexpr int64_t kLeastPartSaved = 8;
// About how many values of the largest size a model holds at once.
constexpr int64_t kValuesAtOnce = 4;

// The tensor that a value is a view of, if other calls could have it too.
const Tensor* SourceOf(const Graph& graph, int index) {
  while (graph.values[index].producer != Value::kGiven) {
    const Step& step = graph.steps[graph.values[index].producer];
    if (!std::holds_alternative<ops::Viewer>(step.op->compute)) return nullptr;
    index = step.inputs[0];
  }
  const Value& value = graph.values[index];
  if (!value.data || (value.argument && !value.stored)) return nullptr;
  return value.data->tensor();
}

// Calls `use` with each class of two or more works that are `alike`.
void ForEachGroup(
    std::vector<SharedWork*> works,
    absl::FunctionRef<bool(const SharedWork&, const SharedWork&)> alike,
    absl::FunctionRef<void(absl::Span<SharedWork* const>)> use) {
  for (auto begin = works.begin(); begin != works.end();) {
    const auto end = std::stable_partition(
        begin + 1, works.end(),
        [&](const SharedWork* work) { return alike(**begin, *work); });
    if (end - begin > 1) use({&*begin, static_cast<size_t>(end - begin)});
    begin = end;
  }
}

}  // namespace

std::optional<SharedWork> SharedWork::Of(Plan& plan, const Context& context) {
  SharedWork work(*plan.state_, context);
  const Graph& graph = work.plan_->graph;
  work.joint_ = FindJointSteps(graph, work.plan_->first_stage_end);
  if (work.joint_) {
    work.end_ = work.joint_->steps.back().index + 1;
    work.kind_ = absl::HashOf(work.joint_->signature);
    work.costs_.common = work.joint_->saving;
  }
  work.FindPass();
  if (work.end_ == 0) return std::nullopt;
  Costs& costs = work.costs_;
  for (int i = 0; i < work.end_; ++i) {
    if (!graph.steps[i].live) continue;
    costs.own = SaturatingAdd(costs.own, graph.CostOf(i));
    costs.largest_step = std::max(costs.largest_step, graph.CostOf(i));
  }
  if (costs.common < costs.own / kLeastPartSaved) return std::nullopt;
  return work;
}

void SharedWork::FindPass() {
  const Graph& graph = plan_->graph;
  for (int i = 0; i < plan_->first_stage_end; ++i) {
    const Step& step = graph.steps[i];
    if (!step.live || !step.op->pass) continue;
    const Tensor* source = SourceOf(graph, step.inputs[0]);
    const int64_t elements = graph.values[step.inputs[0]].type->count();
    if (source == nullptr || elements < kLeastElements) return;
    pass_step_ = i;
    end_ = std::max(end_, i + 1);
    // Calls that cannot be joined before the pass can still share it.
    kind_ = absl::HashOf(source->buffer().get());
    const int64_t reading = SaturatingMultiply(elements, kCostOfReading);
    costs_.common = SaturatingAdd(costs_.common, reading);
    costs_.largest_step = SaturatingAdd(reading, graph.CostOf(i));
    return;
  }
}

int64_t SharedWork::EstimateBytes() const {
  const std::vector<Value>& values = plan_->graph.values;
  int64_t brought = 0;
  for (const Value& value : values) {
    if (value.argument && !value.stored) brought += value.type->bytes();
  }
  if (!joint_) return brought;
  int64_t largest = 0;
  for (const JointSteps::Value& value : joint_->values) {
    if (!value.batched) continue;
    largest = std::max(largest, values[value.index].type->bytes());
  }
  return SaturatingAdd(brought, SaturatingMultiply(largest, kValuesAtOnce));
}

const ops::Pass& SharedWork::pass() const {
  return *plan_->graph.steps[*pass_step_].op->pass;
}

int SharedWork::Run(Context context, Works works) {
  const Pacer::Scope paced(context);
  if (works.size() == 1) {
    const SharedWork& lone = *works[0];
    // The runner keeps its failure for Plan::Run.
    lone.plan_->Start(*lone.context_).RunUntil(lone.end_).IgnoreError();
    return 0;
  }
  std::vector<SharedWork*> joinable(works.begin(), works.end());
  std::erase_if(joinable, [](const SharedWork* work) { return !work->joint_; });
  ForEachGroup(
      std::move(joinable),
      [](const SharedWork& a, const SharedWork& b) {
        return a.joint_->signature == b.joint_->signature;
      },
      [&context](Works group) { Join(context, group); });
  MakePasses(context, works);
  return static_cast<int>(std::ranges::count_if(works, &SharedWork::shared_));
}

void SharedWork::Join(Context& context, Works works) {
  if (works.size() < 2 || !context.CheckCancelled().ok()) return;
  std::vector<JointCall> calls;
  for (const SharedWork* work : works) {
    calls.push_back({&work->plan_->graph, &*work->joint_});
  }
  JointEnd end = JointEnd::kDone;
  Together(context, works, [&] {
    context.Explain("batch: ", works.size(), " calls joined");
    end = RunJointly(context, calls);
    return end == JointEnd::kDone;
  });
  if (end != JointEnd::kFailedEarly) return;
  Join(context, works.first(works.size() / 2));
  Join(context, works.subspan(works.size() / 2));
}

void SharedWork::MakePasses(Context& context, Works works) {
  std::vector<SharedWork*> waiting;
  for (SharedWork* work : works) {
    if (!work->pass_step_) continue;
    absl::StatusOr<Tensors> inputs =
        work->plan_->Start(*work->context_).StopAt(*work->pass_step_);
    if (!inputs.ok()) continue;
    work->pass_inputs_ = *std::move(inputs);
    waiting.push_back(work);
  }
  ForEachGroup(
      std::move(waiting),
      [](const SharedWork& a, const SharedWork& b) {
        const Tensor& x = a.pass_inputs_[0];
        const Tensor& y = b.pass_inputs_[0];
        return a.pass().run == b.pass().run && x.buffer() == y.buffer() &&
               x.dtype() == y.dtype() && x.layout() == y.layout();
      },
      [&context](Works group) { MakePass(context, group); });
  for (SharedWork* work : works) work->pass_inputs_.clear();
}

void SharedWork::MakePass(Context& context, Works works) {
  std::vector<ops::Pass::Share> shares;
  for (const SharedWork* work : works) {
    shares.push_back({work->pass().terms, work->pass_inputs_});
  }
  Together(context, works, [&] {
    context.Explain("batch: ", works.size(), " calls in one pass");
    absl::StatusOr<std::vector<Tensors>> results =
        works[0]->pass().run(context, shares);
    if (!results.ok()) return false;
    for (size_t i = 0; i < works.size(); ++i) {
      works[i]->plan_->runner->Skip(std::move((*results)[i]));
    }
    return true;
  });
}

void SharedWork::Together(Context& context, Works works,
                          absl::FunctionRef<bool()> work) {
  std::vector<std::string> lines;
  const bool asked = std::ranges::any_of(
      works, [](const SharedWork* one) { return one->context_->explaining(); });
  context.ExplainInto(asked ? &lines : nullptr);
  const bool succeeded = work();
  context.ExplainInto(nullptr);
  if (!succeeded) return;
  for (SharedWork* one : works) {
    one->shared_ = true;
    for (const std::string& line : lines) one->context_->Explain(line);
  }
}

}  // namespace tensord::program
