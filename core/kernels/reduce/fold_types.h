// What the loops of reductions and scans know about a fold at compile time.

#ifndef TENSORD_CORE_KERNELS_REDUCE_FOLD_TYPES_H_
#define TENSORD_CORE_KERNELS_REDUCE_FOLD_TYPES_H_

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/kernels/reduce/reduce.h"
#include "core/tensor/dtype.h"

namespace tensord::kernels {

// Returns visit.operator()<fold>().
template <typename Visit>
auto VisitFold(Fold fold, Visit visit) {
  switch (fold) {
    case Fold::kSum:
      return visit.template operator()<Fold::kSum>();
    case Fold::kProduct:
      return visit.template operator()<Fold::kProduct>();
    case Fold::kMin:
      return visit.template operator()<Fold::kMin>();
    case Fold::kMax:
      break;
  }
  return visit.template operator()<Fold::kMax>();
}

constexpr bool IsExtreme(Fold fold) {
  return fold == Fold::kMin || fold == Fold::kMax;
}

// Whether there are loops for elements of type T.
template <Fold kFold, typename T>
constexpr bool HasFold() {
  if constexpr (kIsHalf<T>) return false;
  if constexpr (kIsComplex<T>) return !IsExtreme(kFold);
  return !std::is_same_v<T, bool> || IsExtreme(kFold);
}

// The type that those loops take. A bool is a byte, and integers are unsigned
// in sums and products, so that they wrap.
template <Fold kFold, typename T>
using FoldedAs = std::conditional_t<
    std::is_same_v<T, bool>, std::type_identity<uint8_t>,
    std::conditional_t<std::is_integral_v<T> && !IsExtreme(kFold),
                       std::make_unsigned<T>, std::type_identity<T>>>::type;

// The real number whose fold with any other changes no bit of that.
template <Fold kFold, typename T>
constexpr T NeutralElement() {
  using Limits = std::numeric_limits<T>;
  if constexpr (kFold == Fold::kSum) {
    return static_cast<T>(-T{0});
  } else if constexpr (kFold == Fold::kProduct) {
    return 1;
  } else if constexpr (Limits::has_infinity) {
    return kFold == Fold::kMin ? Limits::infinity() : -Limits::infinity();
  } else {
    return kFold == Fold::kMin ? Limits::max() : Limits::min();
  }
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_FOLD_TYPES_H_
