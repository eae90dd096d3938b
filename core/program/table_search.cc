// Every metric is ranked as a loss, of which the smallest is best, since only
// that order has NaN last.

#include "core/program/table_search.h"

#include <utility>

#include "core/ops/tables.h"

namespace tensord::program {
namespace {

using Fn = v1::Elementwise;

constexpr int64_t kDefaultK = 10;
// A cosine takes a shorter vector for zero.
constexpr double kLeastNorm = 1e-30;

int Apply(StepWriter& w, Fn::Function function, absl::Span<const int> inputs) {
  v1::Step step;
  step.mutable_elementwise()->set_function(function);
  return w.Add(std::move(step), inputs);
}

int Norms(StepWriter& w, int vectors) {
  v1::Step step;
  step.mutable_vector_norm()->mutable_axis()->add_values(-1);
  return w.Add(std::move(step), {vectors});
}

// A norm in f16 would be rounded, and may overflow.
int Widened(StepWriter& w, int vectors) {
  const std::optional<TensorType> type = w.TypeOf(vectors);
  const Dtype wide = type && !IsString(type->dtype)
                         ? ops::ScoreDtype(type->dtype)
                         : Dtype::kF64;
  if (type && type->dtype == wide) return vectors;
  v1::Step cast;
  cast.mutable_cast()->set_dtype(ops::ToProto(wide));
  return w.Add(std::move(cast), {vectors});
}

int Distances(StepWriter& w, int query, int vectors) {
  v1::Step expand;
  expand.mutable_expand()->mutable_axis()->add_values(-2);
  return Norms(w, Apply(w, Fn::FUNCTION_SUBTRACT,
                        {vectors, w.Add(std::move(expand), {query})}));
}

int NegatedProducts(StepWriter& w, int query, int vectors) {
  return w.Add(&v1::Step::mutable_matmul,
               {Apply(w, Fn::FUNCTION_NEGATIVE, {query}),
                w.Add(&v1::Step::mutable_matrix_transpose, {vectors})});
}

int NegatedCosines(StepWriter& w, int query, int vectors) {
  v1::Step normalize;
  normalize.mutable_normalize()->mutable_dim()->add_values(-1);
  normalize.mutable_normalize()->set_eps(kLeastNorm);
  const int products =
      NegatedProducts(w, w.Add(std::move(normalize), {query}), vectors);
  const int norms = Apply(w, Fn::FUNCTION_MAXIMUM,
                          {Norms(w, Widened(w, vectors)),
                           w.graph().AddGiven("", Scalar(kLeastNorm))});
  return Apply(w, Fn::FUNCTION_DIVIDE, {products, norms});
}

}  // namespace

std::array<int, 2> AddTableSearch(StepWriter& w, const SearchInputs& inputs) {
  const v1::Table& op = w.step().message->table();
  if (!v1::Table::Metric_IsValid(op.metric())) {
    w.Fail(ops::UnknownEnumValue("metric", op.metric()));
  }
  const bool is_distance = op.metric() == v1::Table::METRIC_L2;
  const auto losses_of = is_distance ? Distances
                         : op.metric() == v1::Table::METRIC_COSINE
                             ? NegatedCosines
                             : NegatedProducts;
  const auto [query] = w.Add<1>(ops::AsQuery(), {inputs.query, inputs.vectors});
  int losses = losses_of(w, query, inputs.vectors);
  if (inputs.mask) losses = w.Masked(losses, *inputs.mask);

  v1::Step top;
  top.mutable_top_k()->set_mode(v1::TopK::MODE_SMALLEST);
  top.mutable_top_k()->mutable_k()->set_value(kDefaultK);
  if (op.has_k()) *top.mutable_top_k()->mutable_k() = op.k();
  auto [best, rows] = w.Admit<2>({.message = w.Own(std::move(top)),
                                  .inputs = {losses},
                                  .bindings = w.step().bindings});
  if (!is_distance) {
    // Negating would give -0.
    best = Apply(w, Fn::FUNCTION_SUBTRACT,
                 {w.graph().AddGiven("", Scalar(0)), best});
  }
  if (inputs.mask) rows = w.Add<1>(ops::RowsOfMask(), {*inputs.mask, rows})[0];
  if (std::optional<TensorType> type = w.TypeOf(query)) {
    type->shape.back() = kUnknownExtent;
    w.Foresee(best, *type);
    w.Foresee(rows, {Dtype::kI64, type->shape});
  }
  return {best, rows};
}

}  // namespace tensord::program
