#include "core/program/row_score.h"

#include <utility>
#include <variant>

#include "core/kernels/indexing/selection.h"
#include "core/ops/registry.h"

namespace tensord::program {
namespace {

using kernels::Expression;
using Operands = absl::Span<Expression>;

// For operands of shape [rows, width] or [rows, 1].
v1::Step StepOf(const Term& term) {
  v1::Step step;
  const auto along_rows = [](auto* op) {
    op->mutable_axis()->add_values(1);
    op->set_keepdims(true);
    return op;
  };
  switch (term.kind) {
    case Term::Kind::kCast:
      step.mutable_cast()->set_dtype(ops::ToProto(term.dtype));
      break;
    case Term::Kind::kSum:
    case Term::Kind::kMean:
      along_rows(step.mutable_reduce())->set_dtype(ops::ToProto(term.dtype));
      step.mutable_reduce()->set_function(term.kind == Term::Kind::kSum
                                              ? v1::Reduce::FUNCTION_SUM
                                              : v1::Reduce::FUNCTION_MEAN);
      break;
    case Term::Kind::kNorm:
      along_rows(step.mutable_vector_norm());
      break;
    case Term::Kind::kNormalize:
      step.mutable_normalize()->set_eps(term.number);
      break;
    default:
      step.mutable_elementwise()->set_function(term.function);
  }
  return step;
}

absl::StatusOr<Expression> Compute(const Context& context,
                                   const ops::CheckedOp& op,
                                   Operands operands) {
  if (const auto* link = std::get_if<ops::Link>(&op.compute)) {
    return (*link)(operands, Alarm());
  }
  if (const auto* sink = std::get_if<ops::Sink>(&op.compute)) {
    return (*sink)(context, operands);
  }
  ABSL_ASSIGN_OR_RETURN(Tensor input, Evaluate(context, operands[0]));
  ABSL_ASSIGN_OR_RETURN(
      Tensors results, std::get<ops::Kernel>(op.compute)(context, {&input, 1}));
  return std::move(results[0]);
}

absl::StatusOr<Expression> Apply(const Context& context, const Term& term,
                                 absl::Span<const Expression> earlier) {
  absl::InlinedVector<Expression, 3> operands;
  absl::InlinedVector<TensorType, 3> types;
  for (const int operand : term.operands) {
    types.push_back(operands.emplace_back(earlier[operand]).type());
  }
  absl::InlinedVector<ops::Input, 3> inputs;
  for (size_t i = 0; i < operands.size(); ++i) {
    inputs.push_back({.type = &types[i], .weak = operands[i].scalar()});
  }
  const auto no_local = [](std::string_view) -> absl::StatusOr<ops::Input> {
    return ops::Inputs::NotYetKnown();
  };
  const v1::Step step = StepOf(term);
  ABSL_ASSIGN_OR_RETURN(const ops::CheckedOp op,
                        ops::CheckOp(step, ops::Inputs(inputs, no_local)));
  return Compute(context, op, absl::MakeSpan(operands));
}

// `rows` ascend, so they may be a view.
absl::StatusOr<Tensor> RowsOf(const Context& context, const Tensor& tensor,
                              const Tensor& rows) {
  const int64_t count = rows.count();
  const auto* listed = rows.data<int64_t>();
  if (count > 0 && listed[count - 1] - listed[0] == count - 1) {
    return tensor.View(tensor.layout().Sliced(0, listed[0], count));
  }
  return kernels::Take(context, tensor, rows, 0);
}

// As a row for all rows, or as a column.
absl::StatusOr<Tensor> GivenFor(const Context& context, const Term& term,
                                const Tensor& given, const Tensor& rows) {
  if (term.roles.has_width()) return given.View(given.layout().Expanded(0));
  const Tensor column = given.View(given.layout().Expanded(1));
  if (term.roles.has_row()) return RowsOf(context, column, rows);
  return column.View(column.layout().Sliced(0, 0, 1));
}

}  // namespace

absl::StatusOr<Tensor> ScoreRows(const Context& context, const RowScore& score,
                                 const Tensor& matrix,
                                 absl::Span<const Tensor> given,
                                 const Tensor& rows) {
  std::vector<Expression> values;
  values.reserve(score.size());
  const Tensor* next_given = given.data();
  for (const Term& term : score) {
    Expression value = term.number;
    if (term.kind == Term::Kind::kRow) {
      ABSL_ASSIGN_OR_RETURN(value, RowsOf(context, matrix, rows));
    } else if (term.kind == Term::Kind::kGiven) {
      ABSL_ASSIGN_OR_RETURN(value,
                            GivenFor(context, term, *next_given++, rows));
    } else if (term.kind != Term::Kind::kNumber) {
      ABSL_ASSIGN_OR_RETURN(value, Apply(context, term, values));
    }
    values.push_back(std::move(value));
  }
  ABSL_ASSIGN_OR_RETURN(const Tensor scores, Evaluate(context, values.back()));
  return scores.View(scores.layout().Selected(1, 0));
}

}  // namespace tensord::program
