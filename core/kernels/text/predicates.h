// Elementwise functions of strings. The operands broadcast, and the results are
// row-major.

#ifndef TENSORD_CORE_KERNELS_TEXT_PREDICATES_H_
#define TENSORD_CORE_KERNELS_TEXT_PREDICATES_H_

#include "core/tensor/tensor.h"

namespace tensord::kernels {

enum class Predicate {
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kStartsWith,
  kEndsWith,
  kContains
};

// Bools that say where `a` is so related to `b`.
absl::StatusOr<Tensor> TestStrings(const Context& context, Predicate predicate,
                                   const Tensor& a, const Tensor& b);

// The strings of `a` where the bools of `condition` hold, else those of `b`.
absl::StatusOr<Tensor> ChooseStrings(const Context& context,
                                     const Tensor& condition, const Tensor& a,
                                     const Tensor& b);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TEXT_PREDICATES_H_
