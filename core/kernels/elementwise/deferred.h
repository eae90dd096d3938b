// A result that is not computed until it is known what follows it.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_DEFERRED_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_DEFERRED_H_

#include <utility>

#include "absl/functional/any_invocable.h"
#include "core/kernels/elementwise/expression.h"

namespace tensord::kernels {

// The kernel has allocated its result, but not written it. Elementwise
// arithmetic that is built on `result` is applied to each part of it as soon as
// that is made, while it is still in the cache.
struct Deferred {
  // Like Evaluate, for an expression over `result` that has its shape.
  using Evaluator =
      absl::AnyInvocable<absl::StatusOr<Tensor>(const Context&, Expression)>;

  // Computes the result as it is.
  absl::StatusOr<Tensor> Finish(const Context& context) && {
    return evaluate(context, std::move(result));
  }

  // It must reach no kernel but `evaluate`.
  Expression result;
  // Call it once.
  Evaluator evaluate = Evaluate;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_DEFERRED_H_
