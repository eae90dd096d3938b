// Sums of products over any axes, which are matched by label.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "core/kernels/matmul/contraction.h"
#include "core/ops/einsum_equation.h"
#include "core/ops/expect.h"
#include "core/ops/families.h"

namespace tensord::ops {
namespace {

absl::StatusOr<CheckedOp> CheckContraction(EinsumEquation equation, Dtype dtype,
                                           const Inputs& inputs) {
  std::vector<kernels::Contraction::Operand> operands;
  for (int i = 0; i < inputs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(ExpectFits(inputs, i, dtype));
    operands.push_back({std::move(equation.operands[i]), inputs[i].shape});
  }
  absl::StatusOr<kernels::Contraction> plan = kernels::Contraction::Plan(
      std::move(operands), std::move(equation.result));
  if (HasReason(plan.status(), Reason::kShapeMismatch)) {
    return Mismatch(plan.status().message(), inputs);
  }
  ABSL_RETURN_IF_ERROR(plan.status());
  CheckedOp checked{.results = {{dtype, plan->shape()}}, .cost = plan->cost()};
  checked.compute = Kernel([plan = *std::move(plan), dtype](
                               const Context& context, absl::Span<Tensor> in) {
    return OneResult(plan.Run(context, in, dtype));
  });
  return checked;
}

// The axes that tensordot sums over, for each input.
absl::StatusOr<std::pair<Axes, Axes>> PairedAxes(const v1::Tensordot& op,
                                                 const Inputs& inputs) {
  if (op.x1_axes().empty() && op.x2_axes().empty()) {
    const int count = op.has_axes() ? op.axes() : 2;
    if (count < 0 || count > std::min(inputs[0].rank(), inputs[1].rank())) {
      return Error(Reason::kAxisOutOfRange, "cannot sum over ", count,
                   " axes: ", inputs.Describe());
    }
    Axes last(count);
    absl::c_iota(last, inputs[0].rank() - count);
    return std::pair(last, AllAxes(count));
  }
  if (op.has_axes() || op.x1_axes_size() != op.x2_axes_size()) {
    return Error(Reason::kInvalidArgument,
                 "give either a count of axes or two lists of one length");
  }
  std::pair<Axes, Axes> axes;
  ABSL_ASSIGN_OR_RETURN(axes.first,
                        ResolveAxes(op.x1_axes(), inputs[0].rank()));
  ABSL_ASSIGN_OR_RETURN(axes.second,
                        ResolveAxes(op.x2_axes(), inputs[1].rank()));
  return axes;
}

bool Has(const kernels::Labels& labels, int label) {
  return std::ranges::find(labels, label) != labels.end();
}

absl::StatusOr<Term> Einsum(const EinsumEquation& equation, Terms operands) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  kernels::Labels seen;
  std::string text;
  const auto spell = [&](const kernels::Labels& labels) {
    for (const int label : labels) {
      if (!Has(seen, label)) seen.push_back(label);
      const size_t letter = std::ranges::find(seen, label) - seen.begin();
      text += kLetters[letter % kLetters.size()];
    }
  };
  for (size_t i = 0; i < equation.operands.size(); ++i) {
    if (i > 0) text += ',';
    spell(equation.operands[i]);
  }
  text += "->";
  spell(equation.result);
  if (seen.size() > kLetters.size()) return NoRuleFor("more than 52 axes");
  v1::Step step;
  step.mutable_einsum()->set_subscripts(text);
  return operands[0].backward()->Emit(std::move(step), operands);
}

// An operand's gradient is the same contraction, with the result's gradient in
// its place.
absl::Status DifferentiateContraction(const EinsumEquation& equation,
                                      Backward& b) {
  for (int i = 0; i < b.input_count(); ++i) {
    if (!b.wants(i)) continue;
    std::vector<Term> operands;
    operands.reserve(b.input_count());
    for (int j = 0; j < b.input_count(); ++j) {
      operands.push_back(j == i ? b.gradient() : b.input(j));
    }
    EinsumEquation back = {equation.operands};
    back.operands[i] = equation.result;

    const Shape shape = b.input(i).shape();
    kernels::Labels distinct;
    Shape extents;
    // Along these nothing else varies, so nor does the gradient.
    Axes unshared;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const int label = equation.operands[i][axis];
      if (Has(distinct, label)) continue;
      if (std::ranges::any_of(back.operands,
                              [label](const kernels::Labels& labels) {
                                return Has(labels, label);
                              })) {
        back.result.push_back(label);
      } else {
        unshared.push_back(distinct.size());
      }
      distinct.push_back(label);
      extents.push_back(shape[axis]);
    }
    ABSL_ASSIGN_OR_RETURN(Term term, Einsum(back, operands));
    if (!unshared.empty()) {
      v1::Step expand;
      expand.mutable_expand()->mutable_axis()->mutable_values()->Add(
          unshared.begin(), unshared.end());
      term = b.Emit(std::move(expand), {term});
    }
    if (distinct.size() < shape.size()) {
      ABSL_ASSIGN_OR_RETURN(
          const Term diagonal,
          Einsum({{equation.operands[i]}, distinct}, {b.Iota(shape)}));
      term = Scatter(shape, diagonal, Unbroadcast(term, extents));
    }
    b.Give(i, term);
  }
  return absl::OkStatus();
}

absl::StatusOr<CheckedOp> CheckEinsum(const v1::Einsum& op,
                                      const Inputs& inputs) {
  ABSL_RETURN_IF_ERROR(inputs.Expect(1, kernels::kMaxContractionOperands));
  std::vector<int> ranks(inputs.size());
  for (int i = 0; i < inputs.size(); ++i) ranks[i] = inputs[i].rank();
  absl::StatusOr<EinsumEquation> equation =
      EinsumEquation::Parse(op.subscripts(), ranks);
  if (!equation.ok()) {
    return WithPrefix(equation.status(),
                      absl::StrCat("in ", Quote(op.subscripts()), ", "));
  }
  const bool only_views =
      inputs.size() == 1 &&
      absl::c_all_of(equation->operands[0], [&](int label) {
        return absl::c_linear_search(equation->result, label);
      });
  if (!only_views) ABSL_RETURN_IF_ERROR(RefuseBool(inputs.Promoted(), inputs));
  return CheckContraction(*std::move(equation), inputs.Promoted(), inputs);
}

absl::Status DifferentiateEinsum(const v1::Einsum& op, Backward& b) {
  std::vector<int> ranks(b.input_count());
  for (int i = 0; i < b.input_count(); ++i) ranks[i] = b.input(i).rank();
  ABSL_ASSIGN_OR_RETURN(const EinsumEquation equation,
                        EinsumEquation::Parse(op.subscripts(), ranks));
  return DifferentiateContraction(equation, b);
}

bool BatchEinsum(const v1::Einsum& op, const Batch& batch) {
  std::vector<int> ranks(batch.input_count());
  for (int i = 0; i < batch.input_count(); ++i)
    ranks[i] = batch.input(i).rank();
  const auto equation = EinsumEquation::Parse(op.subscripts(), ranks);
  if (!equation.ok() || equation->result.empty()) return false;
  const int rows = equation->result[0];
  for (int i = 0; i < batch.input_count(); ++i) {
    const kernels::Labels& labels = equation->operands[i];
    if (absl::c_count(labels, rows) != (batch.has(i) ? 1 : 0)) return false;
    if (batch.has(i) && labels[0] != rows) return false;
  }
  return true;
}

absl::StatusOr<CheckedOp> CheckTensordot(const v1::Tensordot& op,
                                         const Inputs& inputs) {
  ABSL_ASSIGN_OR_RETURN(const Dtype dtype, ProductDtype(inputs));
  ABSL_ASSIGN_OR_RETURN(const auto summed, PairedAxes(op, inputs));
  for (int i = 0; i < std::ssize(summed.first); ++i) {
    if (inputs[0].shape[summed.first[i]] != inputs[1].shape[summed.second[i]]) {
      return Mismatch("the summed axes' extents differ", inputs);
    }
  }
  return CheckContraction(
      EinsumEquation::Pairing(inputs[0].rank(), summed.first, inputs[1].rank(),
                              summed.second),
      dtype, inputs);
}

absl::Status DifferentiateTensordot(const v1::Tensordot& op, Backward& b) {
  const int left_rank = b.input(0).rank();
  const int right_rank = b.input(1).rank();
  ABSL_ASSIGN_OR_RETURN(Axes left_summed, ResolveAxes(op.x1_axes(), left_rank));
  ABSL_ASSIGN_OR_RETURN(Axes right_summed,
                        ResolveAxes(op.x2_axes(), right_rank));
  if (left_summed.empty()) {
    right_summed = AllAxes((left_rank + right_rank - b.output().rank()) / 2);
    for (const int axis : right_summed) {
      left_summed.push_back(left_rank - std::ssize(right_summed) + axis);
    }
  }
  return DifferentiateContraction(
      EinsumEquation::Pairing(left_rank, left_summed, right_rank, right_summed),
      b);
}

bool BatchTensordot(const v1::Tensordot& op, const Batch& batch) {
  if (!op.x1_axes().empty()) return batch.Spares(op.x1_axes());
  return batch.SparesLast(op.has_axes() ? op.axes() : 2);
}

}  // namespace

OpDefs ContractionOps() {
  return {
      Declare(&v1::Step::einsum,
              {.signatures = {"einsum(subscripts, *operands)"},
               .check = CheckEinsum,
               .gradient = DifferentiateEinsum,
               .batch = BatchEinsum}),
      Declare(&v1::Step::tensordot,
              {.signatures = {"tensordot(x1, x2, axes)",
                              "linalg.tensordot(x1, x2, axes)"},
               .check = CheckTensordot,
               .gradient = DifferentiateTensordot,
               .batch = BatchTensordot}),
  };
}

}  // namespace tensord::ops
