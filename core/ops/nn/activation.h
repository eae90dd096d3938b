// Activations and softmax. Losses are made of the two below.

#ifndef TENSORD_CORE_OPS_NN_ACTIVATION_H_
#define TENSORD_CORE_OPS_NN_ACTIVATION_H_

#include "core/kernels/elementwise/expression.h"
#include "core/ops/backward.h"

namespace tensord::ops {

// log(1 + exp(x)), which does not overflow.
Expression Softplus(const Expression& x);

// Adds a step.
Term Sigmoid(const Term& x);

}  // namespace tensord::ops

#endif  // TENSORD_CORE_OPS_NN_ACTIVATION_H_
