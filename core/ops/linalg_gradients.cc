#include <utility>

#include "core/ops/gradient_rules.h"

namespace tensord::ops {
namespace {

Term Inverse(const Term& x) {
  v1::Step step;
  step.mutable_linalg()->set_function(v1::Linalg::FUNCTION_INV);
  return x.backward()->Emit(std::move(step), {x});
}

// `x` with more axes of extent 1 at its end.
Term Widened(const Term& x, int axes) {
  Shape shape = x.shape();
  shape.insert(shape.end(), axes, 1);
  return Reshape(x, shape);
}

void DifferentiateSolve(Backward& b) {
  const bool vector = b.input(1).rank() == 1;
  const Term solution = Widened(b.output(), vector ? 1 : 0);
  const Term back = b.Again(
      {MatrixTranspose(b.input(0)), Widened(b.gradient(), vector ? 1 : 0)});
  if (b.wants(0)) b.Give(0, -Matmul(back, MatrixTranspose(solution)));
  if (b.wants(1)) b.Give(1, Reshape(back, b.output().shape()));
}

}  // namespace

absl::Status DifferentiateLinalg(const v1::Linalg& op, Backward& b) {
  const auto give_over_input = [&b](const Term& factor) {
    b.Give(0, Widened(factor, 2) * MatrixTranspose(Inverse(b.input(0))));
  };
  switch (op.function()) {
    case v1::Linalg::FUNCTION_INV: {
      const Term inverse = MatrixTranspose(b.output());
      b.Give(0, -Matmul(inverse, Matmul(b.gradient(), inverse)));
      return absl::OkStatus();
    }
    case v1::Linalg::FUNCTION_DET:
      give_over_input(b.gradient() * b.output());
      return absl::OkStatus();
    case v1::Linalg::FUNCTION_SLOGDET:
      if (b.has_gradient(1)) give_over_input(b.gradient(1));
      return absl::OkStatus();
    case v1::Linalg::FUNCTION_SOLVE:
      DifferentiateSolve(b);
      return absl::OkStatus();
    default:
      return NoRuleFor("this function");
  }
}

}  // namespace tensord::ops
