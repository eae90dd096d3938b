// The inside of an Expression, for the engine alone.

#ifndef TENSORD_CORE_KERNELS_ELEMENTWISE_NODE_H_
#define TENSORD_CORE_KERNELS_ELEMENTWISE_NODE_H_

#include <array>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "core/kernels/elementwise/expression.h"
#include "core/kernels/elementwise/function.h"

namespace tensord::kernels {

// One loop over operands that already have the dtypes that it takes, except
// that a scalar is converted when the chain is compiled.
struct Expression::Node {
  static constexpr std::string_view kCast = "cast";

  absl::Status status;
  TensorType type;
  std::string_view name;
  Loop loop = nullptr;  // Null for a mistake or a placeholder.
  // If set, it runs in place of `loop`, and what it finds raises `alarm`.
  DetectingLoop detecting = nullptr;
  Alarm alarm;
  absl::InlinedVector<Expression, 2> operands;
  std::array<Dtype, kMaxArity> operand_dtypes = {};
  int depth = 0;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_ELEMENTWISE_NODE_H_
