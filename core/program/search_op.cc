#include "core/program/search_op.h"

#include <algorithm>
#include <any>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/as_dtype.h"
#include "core/kernels/search/row_search.h"
#include "core/ops/registry.h"

namespace tensord::program {
namespace {

using SharedSearch = std::shared_ptr<const Search>;

// This bounds the bookkeeping, which no budget pays for.
constexpr size_t kMostQueriesAtOnce = 256;

Tensor RowOf(const Tensor& matrix, int64_t row) {
  return matrix.View(matrix.layout().Selected(0, row));
}

// One step's search, from its inputs to its results.
class Call {
 public:
  Call(const Search& search, const Tensor& stored)
      : search_(search), matrix_(stored.View(search.matrix)) {}

  const Tensor& matrix() const { return matrix_; }
  int64_t queries() const { return search_.queries(); }

  absl::Status Prepare(const Context& context,
                       absl::Span<const Tensor> inputs) {
    const Tensor* input = &inputs[1];
    for (const Term& term : search_.score) {
      if (term.kind != Term::Kind::kGiven) continue;
      ABSL_RETURN_IF_ERROR(AddGiven(context, term, *input++));
    }
    if (search_.masked) {
      ABSL_ASSIGN_OR_RETURN(mask_, kernels::Contiguous(context, *input++));
    }
    const Ranking& ranking = search_.ranking;
    k_ = ranking.k.value_or(0);
    if (ranking.k) return absl::OkStatus();
    const TensorType type = input->type();
    ABSL_ASSIGN_OR_RETURN(
        const ops::CheckedOp op,
        ranking.Check(matrix_.shape()[0], {.type = &type, .known = input}));
    k_ = op.results[0].shape[ranking.roles.row];
    return absl::OkStatus();
  }

  absl::StatusOr<kernels::RowSearch> SearchFor(const Context& context,
                                               int64_t query) const {
    const BoundedScore& bounded = search_.bounded;
    kernels::RowSearch search = {
        .query = {.formula = &bounded.formula,
                  .direction = search_.ranking.direction,
                  .nan_wins = search_.ranking.extreme.has_value(),
                  .selected = mask_ ? mask_->data<bool>() : nullptr},
        .k = std::max<int64_t>(k_, 1)};
    ABSL_ASSIGN_OR_RETURN(
        search.query.vector,
        kernels::Contiguous(context, RowOf(widened_[bounded.vector], query)));
    for (const int column : bounded.columns) {
      search.query.columns.push_back(RowOf(widened_[column], query));
    }
    search.score = [this, query](const Context& context, const Tensor& rows) {
      Tensors given;
      for (const Tensor& all : given_) given.push_back(RowOf(all, query));
      return ScoreRows(context, search_.score, matrix_, given, rows);
    };
    return search;
  }

  // Takes the queries' scores and positions in order. All are of one length.
  absl::Status Record(const Context& context, int64_t query,
                      const Tensors& found) {
    const int64_t k = std::min(k_, found[0].count());
    for (int i = 0; i < 2; ++i) {
      if (query == 0) {
        ABSL_ASSIGN_OR_RETURN(
            results_.emplace_back(),
            Tensor::Allocate(context, found[i].dtype(), {queries(), k}));
      }
      ABSL_RETURN_IF_ERROR(kernels::Copy(
          context, found[i].View(found[i].layout().Sliced(0, 0, k)),
          RowOf(results_[i], query)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Finish(const Context& context) && {
    const Ranking& ranking = search_.ranking;
    const int64_t k = results_[0].shape()[1];
    if (k == 0 && ranking.extreme) return ranking.Check(0, {}).status();
    Shape shape = ranking.scores.shape;
    shape[ranking.roles.row] = k;
    if (!ranking.message->has_top_k()) results_.erase(results_.begin());
    for (Tensor& result : results_) {
      if (ranking.roles.row < ranking.roles.query) result = Transposed(result);
      ABSL_ASSIGN_OR_RETURN(
          result,
          kernels::Reshape(context, result, ranking.extreme.value_or(shape)));
    }
    return std::move(results_);
  }

 private:
  absl::Status AddGiven(const Context& context, const Term& term,
                        const Tensor& input) {
    const auto stride = [&](int axis) {
      return axis == Roles::kNone ? 0 : input.strides()[axis];
    };
    const bool wide = term.roles.has_width();
    const Tensor view =
        input.View({{queries(), matrix_.shape()[wide ? 1 : 0]},
                    {stride(term.roles.query),
                     stride(wide ? term.roles.width : term.roles.row)},
                    input.layout().offset});
    ABSL_ASSIGN_OR_RETURN(given_.emplace_back(),
                          kernels::AsDtype(context, view, term.dtype));
    const Dtype dtype =
        IsFloat(term.dtype) ? search_.bounded.formula.dtype : term.dtype;
    ABSL_ASSIGN_OR_RETURN(widened_.emplace_back(),
                          kernels::AsDtype(context, given_.back(), dtype));
    return absl::OkStatus();
  }

  const Search& search_;
  Tensor matrix_;
  // For each given term a row for each query: in its dtype, and in the
  // formula's.
  Tensors given_;
  Tensors widened_;
  std::optional<Tensor> mask_;
  int64_t k_ = 0;
  Tensors results_;  // Of shape [queries, k].
};

// The calls have the same matrix.
absl::Status RunCalls(const Context& context, absl::Span<Call* const> calls) {
  std::vector<kernels::RowSearch> searches;
  std::vector<std::pair<Call*, int64_t>> askers;
  const auto flush = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<Tensors> found,
        kernels::SearchRows(context, calls[0]->matrix(), searches));
    for (size_t i = 0; i < found.size(); ++i) {
      const auto [call, query] = askers[i];
      ABSL_RETURN_IF_ERROR(call->Record(context, query, found[i]));
    }
    searches.clear();
    askers.clear();
    return absl::OkStatus();
  };
  for (Call* call : calls) {
    for (int64_t query = 0; query < call->queries(); ++query) {
      if (searches.size() == kMostQueriesAtOnce) ABSL_RETURN_IF_ERROR(flush());
      ABSL_ASSIGN_OR_RETURN(searches.emplace_back(),
                            call->SearchFor(context, query));
      askers.emplace_back(call, query);
    }
  }
  return flush();
}

absl::StatusOr<std::vector<Tensors>> RunPass(
    const Context& context, absl::Span<const ops::Pass::Share> shares) {
  std::deque<Call> calls;
  std::vector<Call*> waiting;
  for (const auto& [terms, inputs] : shares) {
    Call& call = calls.emplace_back(*std::any_cast<const SharedSearch&>(terms),
                                    inputs[0]);
    ABSL_RETURN_IF_ERROR(call.Prepare(context, inputs));
    waiting.push_back(&call);
  }
  // They share a tensor, but may search different parts of it.
  while (!waiting.empty()) {
    const Layout layout = waiting[0]->matrix().layout();
    const auto same = std::ranges::partition(waiting, [&](const Call* call) {
      return call->matrix().layout() != layout;
    });
    ABSL_RETURN_IF_ERROR(RunCalls(context, {&same[0], same.size()}));
    waiting.erase(same.begin(), same.end());
  }
  std::vector<Tensors> results;
  for (Call& call : calls) {
    ABSL_ASSIGN_OR_RETURN(results.emplace_back(),
                          std::move(call).Finish(context));
  }
  return results;
}

}  // namespace

absl::StatusOr<ops::CheckedOp> Ranking::Check(int64_t rows,
                                              const ops::Input& k) const {
  TensorType type = scores;
  type.shape[roles.row] = rows;
  const ops::Input input = {.type = &type};
  const auto find_k = [&](std::string_view name) -> absl::StatusOr<ops::Input> {
    return ops::Input{k.type, name, k.weak, k.known};
  };
  return ops::CheckOp(*message, ops::Inputs({&input, 1}, find_k));
}

ops::CheckedOp SearchOp(Search search) {
  const Ranking& ranking = search.ranking;
  Shape shape = ranking.scores.shape;
  shape[ranking.roles.row] =
      search.masked ? kUnknownExtent : ranking.k.value_or(kUnknownExtent);
  ops::CheckedOp op = {
      .cost = SaturatingMultiply(search.matrix.count(), search.queries())};
  if (ranking.message->has_top_k()) {
    op.results.push_back({ranking.scores.dtype, shape});
  }
  op.results.push_back({Dtype::kI64, ranking.extreme.value_or(shape)});
  const std::any terms = std::make_shared<const Search>(std::move(search));
  op.pass = ops::Pass{RunPass, terms};
  op.compute = ops::Kernel(
      [terms](const Context& context,
              absl::Span<Tensor> inputs) -> absl::StatusOr<Tensors> {
        ABSL_ASSIGN_OR_RETURN(std::vector<Tensors> results,
                              RunPass(context, {{terms, inputs}}));
        return std::move(results[0]);
      });
  return op;
}

}  // namespace tensord::program
