// What the gradient rules of reductions and of norms compute from.

#ifndef TENSORD_CORE_OPS_REDUCTION_TERMS_H_
#define TENSORD_CORE_OPS_REDUCTION_TERMS_H_

#include <limits>
#include <utility>

#include "core/kernels/reduce/reduce.h"
#include "core/ops/backward.h"

namespace tensord::ops {

// A reduction's input, and its result and gradient with the axes kept. Halves
// are widened, and their result is computed again, since neither it nor a count
// need fit them.
struct ReductionTerms {
  ReductionTerms(Backward& b, Axes over)
      : axes(std::move(over)),
        kept(
            kernels::ReducedShape(b.input(0).shape(), axes, /*keepdims=*/true)),
        count(b.input(0).type().count() / CountOf(kept)),
        dtype(ComputeDtype(b.output().dtype())),
        x(Cast(b.input(0), dtype)),
        y(Reshape(b.output().dtype() == dtype ? b.output() : b.Again({x}),
                  kept)),
        g(Cast(Reshape(b.gradient(), kept), dtype)) {}

  // The gradient, shared equally among the `elements` that equal the result.
  Term Shared(const Term& elements) const {
    const Term chosen = Apply(
        "logical_or", {Apply("equal", {elements, y}), Apply("isnan", {x})});
    return Where(chosen, g / Sum(Cast(chosen, dtype), axes), 0);
  }

  // A finite `numerator` over the result, or 0 where that is 0.
  Term OverResult(const Term& numerator) const {
    return numerator / Where(Apply("equal", {y, 0}),
                             std::numeric_limits<double>::infinity(), y);
  }

  // x less its mean, and then less what the rounding of that mean left.
  Term Deviations() const {
    const Term mean = Sum(x * (1.0 / count), axes);  // Which cannot overflow.
    // Two subtractions, since one that had two uses would have to be stored.
    const Term rest = Mean(x - mean, axes);
    return x - mean - rest;
  }

  const Axes axes;
  const Shape kept;
  const int64_t count;
  const Dtype dtype;
  const Term x;
  const Term y;
  const Term g;
};

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_REDUCTION_TERMS_H_
