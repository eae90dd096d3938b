// Expressions over tensors whose axes are not simply in row-major order.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_EXPRESSION_LAYOUT_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_EXPRESSION_LAYOUT_H_

#include "core/kernels/elementwise/expression.h"

namespace tensord::kernels {

// The order of the expression's axes, as memory_order.h describes it, in which
// most of its operands' bytes lie. Row-major wins a tie.
Axes ReadingOrder(const Expression& expression);

// Like Evaluate, into a tensor that is dense in an order as memory_order.h
// describes it, or row-major if that is empty.
absl::StatusOr<Tensor> EvaluateInOrder(const Context& context,
                                       Expression expression,
                                       const Axes& order);

// Like Evaluate, in the reading order. So where the large operands share an
// order, such as images with their channels last, nothing is transposed.
absl::StatusOr<Tensor> EvaluateInAnyOrder(const Context& context,
                                          Expression expression);

// `expression` with `count` more axes of extent 1 at the end, unless its rank
// is 0. That lines a vector up with an earlier axis when it is broadcast.
Expression WithTrailingAxes(const Expression& expression, int count);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_EXPRESSION_LAYOUT_H_
