// Expressions over tensors whose axes are not simply in row-major order.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_EXPRESSION_LAYOUT_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_EXPRESSION_LAYOUT_H_

#include "core/kernels/elementwise/expression.h"

namespace tensord::kernels {

// Like Evaluate, into a tensor that is dense in an order as memory_order.h
// describes it, or row-major if that is empty.
absl::StatusOr<Tensor> EvaluateInOrder(const Context& context,
                                       Expression expression,
                                       const Axes& order);

// Like Evaluate. But where large operands are all dense in one other order,
// such as images with their channels last, the result is too: nothing is
// transposed.
absl::StatusOr<Tensor> EvaluateInAnyOrder(const Context& context,
                                          Expression expression);

// `expression` with `count` more axes of extent 1 at the end, unless its rank
// is 0. That lines a vector up with an earlier axis when it is broadcast.
Expression WithTrailingAxes(const Expression& expression, int count);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_EXPRESSION_LAYOUT_H_
