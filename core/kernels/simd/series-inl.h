// Constants and polynomials, for vectors of f32 and f64 alike.

#if defined(TENSORD_CORE_KERNELS_SIMD_SERIES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_SERIES_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_SERIES_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_SERIES_INL_H_
#endif

#include <array>
#include <cstddef>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename V>
inline constexpr bool kIsSingle = sizeof(hn::TFromV<V>) == sizeof(float);

// A vector like the first argument.
template <typename V>
HWY_INLINE V Constant(V, double number) {
  return hn::Set(hn::DFromV<V>(), static_cast<hn::TFromV<V>>(number));
}

// The polynomial with these coefficients, the constant one first.
template <size_t kFrom = 0, typename V, size_t kCount>
HWY_INLINE V Polynomial(V x, const std::array<double, kCount>& coefficients) {
  const V constant = Constant(x, coefficients[kFrom]);
  if constexpr (kFrom + 1 == kCount) {
    return constant;
  } else {
    return hn::MulAdd(Polynomial<kFrom + 1>(x, coefficients), x, constant);
  }
}

// The coefficients term(0) to term(kCount - 1).
template <size_t kCount, typename Term>
constexpr std::array<double, kCount> Series(Term term) {
  std::array<double, kCount> coefficients = {};
  for (size_t i = 0; i < kCount; ++i) coefficients[i] = term(i);
  return coefficients;
}

// A function of vectors of f64, applied to vectors of f32.
template <typename Function, typename... V>
HWY_INLINE auto InDoubles(Function function, V... operands) {
  const hn::ScalableTag<float> d;
  const hn::Half<decltype(d)> half;
  const hn::ScalableTag<double> wide;
  return hn::Combine(
      d, hn::DemoteTo(half, function(hn::PromoteUpperTo(wide, operands)...)),
      hn::DemoteTo(half, function(hn::PromoteLowerTo(wide, operands)...)));
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
