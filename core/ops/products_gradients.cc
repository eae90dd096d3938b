#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/ops/einsum_equation.h"
#include "core/ops/gradient_rules.h"

namespace tensord::ops {
namespace {

bool Has(const kernels::Labels& labels, int label) {
  return std::ranges::find(labels, label) != labels.end();
}

Shape With(Shape shape, int axis, int64_t extent) {
  shape.insert(shape.begin() + axis, extent);
  return shape;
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
    Axes
        unshared;  // Along which nothing else varies, so nor does the gradient.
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

// For an op on vectors along an axis of each of two inputs. `rule` gets the
// input's index and the other input, and works along the last axes.
absl::Status DifferentiateVectors(
    const v1::AlongAxis& op, Backward& b,
    absl::FunctionRef<Term(int index, const Term& other)> rule) {
  const int axis = op.has_axis() ? op.axis() : -1;
  for (int i = 0; i < 2; ++i) {
    if (!b.wants(i)) continue;
    const Term term = rule(i, MoveAxis(b.input(1 - i), axis, -1));
    const Term own = MoveAxis(b.input(i), axis, -1);
    b.Give(i, MoveAxis(Unbroadcast(term, own.shape()), -1, axis));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status DifferentiateMatmul(Backward& b) {
  Shape left = b.input(0).shape();
  Shape right = b.input(1).shape();
  Shape product = b.output().shape();
  if (right.size() == 1) {
    right.push_back(1);
    product.push_back(1);
  }
  if (left.size() == 1) {
    left = With(left, 0, 1);
    product = With(product, product.size() - 1, 1);
  }
  if (right.size() == 2) {
    // One tall product, where batches would each make a gradient of the weight.
    const int64_t rows = CountOf(ShapeView(left).first(left.size() - 1));
    left = {rows, left.back()};
    product = {rows, product.back()};
  }
  const Term g = Reshape(b.gradient(), product);
  const auto matrices = [&](int index, const Shape& shape) {
    return MatrixTranspose(Reshape(Cast(b.input(index), g.dtype()), shape));
  };
  const auto give = [&](int index, const Shape& shape, const Term& term) {
    b.Give(index, Reshape(Unbroadcast(term, shape), b.input(index).shape()));
  };
  if (b.wants(0)) give(0, left, Matmul(g, matrices(1, right)));
  if (b.wants(1)) give(1, right, Matmul(matrices(0, left), g));
  return absl::OkStatus();
}

absl::Status DifferentiateEinsum(const v1::Einsum& op, Backward& b) {
  std::vector<int> ranks(b.input_count());
  for (int i = 0; i < b.input_count(); ++i) ranks[i] = b.input(i).rank();
  ABSL_ASSIGN_OR_RETURN(const EinsumEquation equation,
                        EinsumEquation::Parse(op.subscripts(), ranks));
  return DifferentiateContraction(equation, b);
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

absl::Status DifferentiateVecdot(const v1::AlongAxis& op, Backward& b) {
  const Term g = b.gradient();
  return DifferentiateVectors(op, b, [&g](int, const Term& other) {
    return Reshape(g, With(g.shape(), g.rank(), 1)) * other;
  });
}

absl::Status DifferentiateOuter(Backward& b) {
  if (b.wants(0)) b.Give(0, Matmul(b.gradient(), b.input(1)));
  if (b.wants(1)) b.Give(1, Matmul(b.input(0), b.gradient()));
  return absl::OkStatus();
}

absl::Status DifferentiateCross(const v1::AlongAxis& op, Backward& b) {
  const Term g = MoveAxis(b.gradient(), op.has_axis() ? op.axis() : -1, -1);
  return DifferentiateVectors(op, b, [&](int index, const Term& other) {
    v1::Step cross;
    cross.mutable_cross();
    return b.Emit(std::move(cross),
                  {index == 0 ? other : g, index == 0 ? g : other});
  });
}

absl::Status DifferentiateTrace(const v1::Trace& op, Backward& b) {
  const Shape shape = b.input(0).shape();
  const Term g = b.gradient();
  v1::Step diagonal;
  *diagonal.mutable_diagonal()->mutable_offset() = op.offset();
  const Term positions = b.Emit(std::move(diagonal), {b.Iota(shape)});
  b.Give(0, Scatter(shape, positions,
                    BroadcastTo(Reshape(g, With(g.shape(), g.rank(), 1)),
                                positions.shape())));
  return absl::OkStatus();
}

}  // namespace tensord::ops
