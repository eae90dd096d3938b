#include "core/program/searches.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "core/program/axis_roles.h"
#include "core/program/score_reader.h"
#include "core/program/search_op.h"
#include "core/program/unmasked_types.h"

namespace tensord::program {
namespace {

using kernels::Direction;

// How far past a step that waits, such as one after x[mask], its search may
// end.
constexpr int kLookAhead = 64;

// Whether a search is faster than the steps as they are. Each row and each
// query has a cost of its own, where a matrix product gains from having many.
bool Pays(const Search& search, Dtype matrix) {
  const int64_t elements = search.matrix.count();
  const int64_t rows = search.matrix.shape[0];
  const int64_t k = search.ranking.k.value_or(1);
  if (search.matrix.shape[1] < 32 || elements < 1 << 15) return false;
  if (search.queries() == 1) return true;
  // Codes for f16 or bf16 are too large to keep.
  if (IsHalf(matrix)) return false;
  if (search.queries() <= 4) return k <= rows / 256;
  return elements >= 1 << 22 && rows >= 1 << 14 && k <= rows / 1024;
}

// Whether a table's search would take much memory as it is written. Its caller
// has no other way to write it, and its filter may pass few of the rows.
bool SparesMemory(const Step& step, const Search& search) {
  return step.origin.message->has_table() &&
         search.ranking.scores.count() > 1 << 24;
}

// The step that ranks scores for the step at `index`: that one, or the argsort
// of which it takes a part.
const Step* RankerOf(const Graph& graph, int begin, int index) {
  const Step& step = graph.steps[index];
  const v1::Step& message = *step.message;
  if (message.has_index() && step.op && step.inputs.size() == 1) {
    const Value& order = graph.values[step.inputs[0]];
    if (order.producer < begin || order.uses != 1) return nullptr;
    const Step& sort = graph.steps[order.producer];
    return sort.message->has_argsort() ? &sort : nullptr;
  }
  const v1::Reduce::Function function = message.reduce().function();
  const bool ranks = message.has_top_k() ||
                     function == v1::Reduce::FUNCTION_ARGMAX ||
                     function == v1::Reduce::FUNCTION_ARGMIN;
  const bool is_valid = step.inputs.size() == 1 &&
                        step.outputs.size() <= (message.has_top_k() ? 2 : 1);
  return ranks && is_valid ? &step : nullptr;
}

std::optional<int> RankedAxis(const v1::Step& message, const Shape& scores) {
  const int rank = static_cast<int>(scores.size());
  if (message.has_reduce()) {
    const v1::Reduce& op = message.reduce();
    const auto axes = ops::AxesOrAll(op.has_axis(), op.axis(), rank);
    return axes.ok() ? OnlyLongAxis(scores, *axes) : std::nullopt;
  }
  const auto given = [](const auto& op) {
    return op.has_axis() ? op.axis() : -1;
  };
  const auto axis = ResolveAxis(
      message.has_top_k() ? given(message.top_k()) : given(message.argsort()),
      rank);
  return axis.ok() ? std::optional(*axis) : std::nullopt;
}

// Each completes `ranking` from its step, or returns false.

bool AddTopK(const Graph& graph, const Step& step, Ranking& ranking) {
  if (ranking.message->top_k().mode() == v1::TopK::MODE_SMALLEST) {
    ranking.direction = Direction::kAscending;
  }
  // Any number stands in for a k that is not known.
  const Scalar one(1);
  const TensorType number = {Dtype::kI64};
  ops::Input k = {.type = &number, .weak = &one};
  const Value* bound =
      step.bindings.empty() ? nullptr : &graph.values[step.bindings[0].value];
  const bool waits = !step.op && bound != nullptr && !bound->data;
  if (!step.op && bound != nullptr && !waits) {
    k = {&*bound->type, {}, bound->scalar(), bound->data->tensor()};
  }
  const int row = ranking.roles.row;
  if (step.op) {
    ranking.k = step.op->results[0].shape[row];
  } else if (const auto op = ranking.Check(ranking.scores.shape[row], k);
             !op.ok()) {
    return false;
  } else if (!waits) {
    ranking.k = op->results[0].shape[row];
  }
  return true;
}

bool AddExtreme(Ranking& ranking) {
  const auto op = ranking.Check(ranking.scores.shape[ranking.roles.row], {});
  if (!op.ok()) return false;
  if (ranking.message->reduce().function() == v1::Reduce::FUNCTION_ARGMIN) {
    ranking.direction = Direction::kAscending;
  }
  ranking.k = 1;
  ranking.extreme = op->results[0].shape;
  return true;
}

bool AddStartOfOrder(const Step& slice, Ranking& ranking) {
  const Layout whole = Layout::RowMajor(ranking.scores.shape);
  const auto* viewer = std::get_if<ops::Viewer>(&slice.op->compute);
  const std::optional<Layout> part = viewer ? (*viewer)(whole) : std::nullopt;
  if (!part || part->rank() != whole.rank()) return false;
  if (!ranking.message->argsort().descending()) {
    ranking.direction = Direction::kAscending;
  }
  ranking.k = part->shape[ranking.roles.row];
  return *part == whole.Sliced(ranking.roles.row, 0, *ranking.k);
}

std::optional<Ranking> RankingOf(const Graph& graph, const Step& step,
                                 const Step& ranker, const TensorType& scores) {
  const std::optional<int> axis = RankedAxis(*ranker.message, scores.shape);
  const auto roles = axis ? RolesOfScores(scores.shape, *axis) : std::nullopt;
  if (!roles) return std::nullopt;
  Ranking ranking = {ranker.message, scores, *roles};
  const bool added = &step != &ranker ? AddStartOfOrder(step, ranking)
                     : step.message->has_top_k() ? AddTopK(graph, step, ranking)
                                                 : AddExtreme(ranking);
  if (!added || ranking.k == 0) return std::nullopt;
  return ranking;
}

// Takes back a use of each of `values`, and of what was computed only for them.
void Retire(Graph& graph, int begin, std::vector<int> values) {
  const auto is_used = [&](int output) {
    return output != Step::kDiscarded && graph.values[output].uses > 0;
  };
  while (!values.empty()) {
    Value& value = graph.values[values.back()];
    values.pop_back();
    if (--value.uses > 0 || value.producer < begin) continue;
    Step& step = graph.steps[value.producer];
    if (std::ranges::any_of(step.outputs, is_used)) continue;
    step.live = false;
    values.insert(values.end(), step.inputs.begin(), step.inputs.end());
    values.insert(values.end(), step.parameters.begin(), step.parameters.end());
  }
}

void Replace(Graph& graph, int begin, int index, ops::CheckedOp op,
             const std::vector<int>& inputs) {
  Step& step = graph.steps[index];
  std::vector<int> retired(step.inputs.begin(), step.inputs.end());
  retired.insert(retired.end(), step.parameters.begin(), step.parameters.end());
  step.inputs.assign(inputs.begin(), inputs.end());
  step.parameters.clear();
  for (const int input : inputs) {
    Value& value = graph.values[input];
    ++value.uses;
    value.last_use = std::max(value.last_use, index);
  }
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    if (step.outputs[i] == Step::kDiscarded) continue;
    graph.values[step.outputs[i]].type = op.results[i];
  }
  step.op = std::make_shared<const ops::CheckedOp>(std::move(op));
  Retire(graph, begin, std::move(retired));
}

void PlanSearch(Graph& graph, int begin, int index, const Step& ranker) {
  const Step& step = graph.steps[index];
  UnmaskedTypes types(graph);
  const int scores = ranker.inputs[0];
  const TensorType* type = types.TypeOf(scores);
  if (type == nullptr) return;
  std::optional<Ranking> ranking = RankingOf(graph, step, ranker, *type);
  if (!ranking) return;
  auto found = ReadScores(graph, begin, types, scores, ranking->roles);
  if (!found) return;
  Search search = {*std::move(ranking), std::move(found->matrix),
                   !graph.values[scores].exact(), std::move(found->score)};
  if (!Pays(search, graph.values[found->stored].type->dtype) &&
      !SparesMemory(step, search)) {
    return;
  }
  auto bounded = Bound(search.score, search.matrix.shape[1]);
  if (!bounded) return;
  search.bounded = *std::move(bounded);

  std::vector<int> inputs = {found->stored};
  for (const Term& term : search.score) {
    if (term.kind == Term::Kind::kGiven) inputs.push_back(term.value);
  }
  if (search.masked) inputs.push_back(*found->mask);
  if (!search.ranking.k) inputs.push_back(step.bindings[0].value);
  Replace(graph, begin, index, SearchOp(std::move(search)), inputs);
}

}  // namespace

bool PlanSearches(Graph& graph, int begin, int from, int waiting) {
  const int count = static_cast<int>(graph.steps.size());
  for (int i = from; i < std::min(count, waiting + kLookAhead); ++i) {
    const Step& step = graph.steps[i];
    if (!step.live || (step.op && step.op->pass)) continue;
    if (const Step* ranker = RankerOf(graph, begin, i)) {
      PlanSearch(graph, begin, i, *ranker);
    }
  }
  return waiting < count &&
         (!graph.steps[waiting].live || graph.steps[waiting].op);
}

}  // namespace tensord::program
