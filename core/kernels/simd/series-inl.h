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

// How a formula multiplies and adds: in one instruction where there is one, or
// with two roundings, and so to the same bits with every instruction set.
enum class Sums { kFused, kPortable };

// a b + c.
template <Sums kSums, typename V>
HWY_INLINE V ProductPlus(V a, V b, V c) {
  return kSums == Sums::kFused ? hn::MulAdd(a, b, c)
                               : hn::Add(hn::Mul(a, b), c);
}

// The polynomial with these coefficients, the constant one first; or with every
// kStep-th of them from kFrom on.
template <Sums kSums = Sums::kFused, size_t kFrom = 0, size_t kStep = 1,
          typename V, size_t kCount>
HWY_INLINE V Polynomial(V x, const std::array<double, kCount>& coefficients) {
  const V constant = Constant(x, coefficients[kFrom]);
  if constexpr (kFrom + kStep >= kCount) {
    return constant;
  } else {
    return ProductPlus<kSums>(
        Polynomial<kSums, kFrom + kStep, kStep>(x, coefficients), x, constant);
  }
}

// The same for many coefficients: the even and the odd powers need not wait for
// each other.
template <Sums kSums = Sums::kFused, typename V, size_t kCount>
HWY_INLINE V LongPolynomial(V x,
                            const std::array<double, kCount>& coefficients) {
  const V square = hn::Mul(x, x);
  return ProductPlus<kSums>(Polynomial<kSums, 1, 2>(square, coefficients), x,
                            Polynomial<kSums, 0, 2>(square, coefficients));
}

// ln 2 in two parts. The first times any exponent is exact, even in f32.
inline constexpr double kLn2High = 0x1.62e4p-1;
inline constexpr double kLn2Low = 0x1.7f7d1cf79abcap-20;

constexpr double Factorial(int n) { return n < 2 ? 1 : n * Factorial(n - 1); }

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
