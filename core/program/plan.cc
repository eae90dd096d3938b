#include "core/program/plan.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/program/differentiation.h"
#include "core/program/fusion.h"
#include "core/program/graph.h"
#include "core/program/graph_builder.h"
#include "core/program/plan_state.h"
#include "core/program/searches.h"
#include "core/runtime/pacer.h"
#include "core/tensor/strings.h"

namespace tensord::program {
namespace {

// What a step costs however small its tensors are.
constexpr int64_t kCostOfAStep = 256;

// Measuring more strings would take longer than the work that it could spare.
constexpr int64_t kMostMeasuredStrings = 2048;

// A bound on the bytes of any string that the graph's steps can give, since no
// op makes one longer; the largest int64_t if there are too many to measure.
int64_t LongestString(const Graph& graph) {
  int64_t longest = 0;
  int64_t left = kMostMeasuredStrings;
  for (const Value& value : graph.values) {
    if (!value.data || value.view_of || !IsString(value.type->dtype)) continue;
    const Tensor* const strings = value.data->tensor();
    if (strings == nullptr || strings->count() > left) {
      return std::numeric_limits<int64_t>::max();
    }
    left -= strings->count();
    for (int64_t i = 0; i < strings->count(); ++i) {
      longest = std::max(longest, StringAt(*strings, i).size());
    }
  }
  return longest;
}

// Refuses a step whose result could never fit, before any work is done.
absl::Status CheckSizes(const Context& context, const Step& step) {
  if (step.fused || step.op->cost == 0) return absl::OkStatus();
  for (const TensorType& result : step.op->results) {
    if (result.exact())
      ABSL_RETURN_IF_ERROR(context.budget().CheckCouldHold(result.bytes()));
  }
  return absl::OkStatus();
}

absl::Status PlanUses(Graph& graph, int begin) {
  ABSL_RETURN_IF_ERROR(HoldForGradients(graph, begin));
  graph.CountUses(begin);
  return absl::OkStatus();
}

// Checks the steps from `from` on that have waited until now. Returns the first
// that still has to wait for data. Those before `begin` have run.
absl::StatusOr<int> CheckWaiting(Graph& graph, int begin, int from) {
  int end = from;
  for (; end < std::ssize(graph.steps); ++end) {
    const Step& step = graph.steps[end];
    if (!step.live || step.op) continue;
    const Origin origin = step.origin;
    const bool gradient = step.message->has_gradient();
    const absl::StatusOr<bool> checked =
        gradient ? ExpandGradient(graph, end) : graph.Check(end);
    if (!checked.ok()) return graph.Blame(origin, checked.status());
    if (!*checked) break;
    if (gradient) ABSL_RETURN_IF_ERROR(PlanUses(graph, begin));
  }
  return end;
}

// Plans the steps from `begin` up to the first that has to wait for data, and
// returns that one.
absl::StatusOr<int> PlanStage(const Context& context, Graph& graph, int begin) {
  int end = begin;
  for (bool further = true; further;) {
    const int from = end;
    ABSL_ASSIGN_OR_RETURN(end, CheckWaiting(graph, begin, from));
    further = PlanSearches(graph, begin, from, end);
  }
  PlanFusion(graph, begin, end);
  for (int i = begin; i < end; ++i) {
    if (!graph.steps[i].live) continue;
    const absl::Status status = CheckSizes(context, graph.steps[i]);
    if (!status.ok()) return graph.Blame(i, status);
  }
  return end;
}

}  // namespace

std::vector<std::string_view> StoredInputs(const v1::Program& program) {
  std::vector<std::string_view> names;
  for (const v1::Step& step : program.steps()) {
    for (const v1::Operand& operand : step.inputs()) {
      if (operand.has_stored() &&
          (names.empty() || names.back() != operand.stored())) {
        names.emplace_back(operand.stored());
      }
    }
  }
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

Plan::Plan(std::unique_ptr<State> state) : state_(std::move(state)) {}
Plan::Plan(Plan&&) noexcept = default;
Plan& Plan::operator=(Plan&&) noexcept = default;
Plan::~Plan() = default;

absl::StatusOr<Plan> Plan::Check(const Context& context,
                                 const v1::Program& program, Snapshot snapshot,
                                 bool check_only) {
  return Check(context, program, Linkage(), std::move(snapshot), check_only);
}

absl::StatusOr<Plan> Plan::Check(const Context& context,
                                 const v1::Program& program,
                                 const Linkage& linkage, Snapshot snapshot,
                                 bool check_only) {
  ABSL_ASSIGN_OR_RETURN(
      Graph graph,
      BuildGraph(context, program, linkage, std::move(snapshot), check_only));
  return Of(context, std::move(graph));
}

absl::StatusOr<Plan> Plan::Of(const Context& context, Graph graph) {
  auto state = std::make_unique<State>(std::move(graph));
  ABSL_RETURN_IF_ERROR(PlanUses(state->graph, 0));
  ABSL_ASSIGN_OR_RETURN(state->first_stage_end,
                        PlanStage(context, state->graph, 0));
  return Plan(std::move(state));
}

std::optional<TensorType> Plan::FetchedType(int index) const {
  return state_->graph.values[state_->graph.fetched[index]].type;
}

std::vector<std::string> Plan::TableResultNames() const {
  std::vector<std::string> names;
  names.reserve(state_->graph.table_results.size());
  for (const TableResult& result : state_->graph.table_results) {
    names.push_back(result.name);
  }
  return names;
}

int64_t Plan::cost() const {
  const Graph& graph = state_->graph;
  if (state_->first_stage_end < std::ssize(graph.steps)) {
    return std::numeric_limits<int64_t>::max();
  }
  int64_t cost = 0;
  const int next = state_->runner ? state_->runner->next() : 0;
  for (int i = next; i < std::ssize(graph.steps); ++i) {
    const Step& step = graph.steps[i];
    if (!step.live) continue;
    cost = SaturatingAdd(SaturatingAdd(cost, kCostOfAStep), graph.CostOf(i));
    // An edit is cheap only if it can be made in place, which is not known yet.
    if (std::holds_alternative<ops::Editor>(step.op->compute)) {
      cost = SaturatingAdd(cost, step.op->results[0].count());
    }
  }
  // A view may be copied when it is stored.
  for (const int value : graph.stored) {
    const TensorType& type = *graph.values[value].type;
    if (type.exact()) cost = SaturatingAdd(cost, type.count());
  }
  return cost;
}

int64_t Plan::result_bytes() const {
  const Graph& graph = state_->graph;
  int64_t bytes = 0;
  int64_t strings = 0;
  for (const auto* results : {&graph.fetched, &graph.stored}) {
    for (const int value : *results) {
      const std::optional<TensorType>& type = graph.values[value].type;
      if (!type || !type->exact()) return std::numeric_limits<int64_t>::max();
      bytes = SaturatingAdd(bytes, type->bytes());
      if (!IsString(type->dtype)) continue;
      strings = SaturatingAdd(strings, type->count());
    }
  }
  if (strings == 0) return bytes;
  return SaturatingAdd(bytes,
                       SaturatingMultiply(strings, LongestString(graph)));
}

absl::StatusOr<Outcome> Plan::Run(const Context& context) && {
  const std::unique_ptr<State> state = std::move(state_);
  Graph& graph = state->graph;
  const Pacer::Scope paced(context);
  Runner& runner = state->Start(context);
  ABSL_RETURN_IF_ERROR(runner.RunStage(0, state->first_stage_end));
  for (int begin = state->first_stage_end; begin < std::ssize(graph.steps);) {
    ABSL_ASSIGN_OR_RETURN(const int end, PlanStage(context, graph, begin));
    if (end == begin) {
      return graph.Blame(
          begin, Error(Reason::kInternal, "it waits for a value that it has"));
    }
    ABSL_RETURN_IF_ERROR(runner.RunStage(begin, end));
    begin = end;
  }
  return runner.Finish();
}

}  // namespace tensord::program
