// Logarithms of f32 and f64, inlined. They are within 2 ULP.

#if defined(TENSORD_CORE_KERNELS_SIMD_LOGARITHMS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_LOGARITHMS_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_LOGARITHMS_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_LOGARITHMS_INL_H_
#endif

#include <bit>
#include <limits>
#include <numbers>

#include "core/kernels/simd/series-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

// Finds n and returns log(m), such that x = 2^n m and m is between the roots of
// 1/2 and 2. x is positive and normal.
template <Sums kSums = Sums::kFused, typename V>
HWY_INLINE V SplitLog(V x, V& n) {
  using T = hn::TFromV<V>;
  using Bits = hwy::MakeUnsigned<T>;
  using Limits = std::numeric_limits<T>;
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  constexpr int kPlaces = Limits::digits - 1;
  constexpr T kUnit = Bits{1} << kPlaces;  // Its last place is worth 1.
  constexpr Bits kLeast = std::bit_cast<Bits>(std::numbers::sqrt2_v<T> / 2);

  // This carries into the exponent from the root of 2 on.
  const auto bits = hn::Add(hn::BitCast(du, x),
                            hn::Set(du, std::bit_cast<Bits>(T{1}) - kLeast));
  const V exponent =
      hn::Or(hn::BitCast(d, hn::ShiftRight<kPlaces>(bits)), hn::Set(d, kUnit));
  n = hn::Sub(exponent, hn::Set(d, kUnit + (Limits::max_exponent - 1)));
  const auto fraction = hn::And(bits, hn::Set(du, hwy::MantissaMask<T>()));
  const V m = hn::BitCast(d, hn::Add(fraction, hn::Set(du, kLeast)));

  // With f = m - 1 and s = f / (m + 1), log(m) = 2 (s + s^3/3 + s^5/5 + ...).
  // Writing 2s as f - sf leaves the largest term exact.
  constexpr auto kTerms =
      Series<kIsSingle<V> ? 4 : 10>([](int i) { return 2.0 / (2 * i + 3); });
  const V f = hn::Sub(m, Constant(x, 1));
  const V s = hn::Div(f, hn::Add(m, Constant(x, 1)));
  const V square = hn::Mul(s, s);
  const V series = LongPolynomial<kSums>(square, kTerms);
  return ProductPlus<kSums>(s, ProductPlus<kSums>(square, series, hn::Neg(f)),
                            f);
}

// The same for an x that may be subnormal.
template <typename V>
HWY_INLINE V SplitAnyLog(V x, V& n) {
  const auto small =
      hn::Lt(x, Constant(x, std::numeric_limits<hn::TFromV<V>>::min()));
  if (HWY_LIKELY(hn::AllFalse(hn::DFromV<V>(), small))) return SplitLog(x, n);
  const V log =
      SplitLog(hn::IfThenElse(small, hn::Mul(x, Constant(x, 0x1p64)), x), n);
  n = hn::Sub(n, hn::IfThenElseZero(small, Constant(x, 64)));
  return log;
}

// n ln 2 + log.
template <Sums kSums = Sums::kFused, typename V>
HWY_INLINE V JoinLog(V n, V log) {
  return ProductPlus<kSums>(n, Constant(n, kLn2High),
                            ProductPlus<kSums>(n, Constant(n, kLn2Low), log));
}

// `log` where x is positive and finite, and elsewhere what any logarithm is.
template <typename V>
HWY_INLINE V WithSpecialLogs(V x, V log) {
  const hn::DFromV<V> d;
  const auto ordinary = hn::And(hn::Gt(x, hn::Zero(d)), hn::Lt(x, hn::Inf(d)));
  if (HWY_LIKELY(hn::AllTrue(d, ordinary))) return log;
  const V nan = Constant(x, std::numeric_limits<double>::quiet_NaN());
  const V special =
      hn::IfThenElse(hn::Eq(x, hn::Zero(d)), hn::Neg(hn::Inf(d)),
                     hn::IfThenElse(hn::Lt(x, hn::Zero(d)), nan, x));
  return hn::IfThenElse(ordinary, log, special);
}

template <typename V>
HWY_INLINE V Log(V x) {
  V n;
  const V log = SplitAnyLog(x, n);
  return WithSpecialLogs(x, JoinLog(n, log));
}

template <typename V>
HWY_INLINE V Log2(V x) {
  V n;
  const V log = SplitAnyLog(x, n);
  return WithSpecialLogs(x,
                         hn::MulAdd(log, Constant(x, std::numbers::log2e), n));
}

template <typename V>
HWY_INLINE V Log1p(V x) {
  const V one = Constant(x, 1);
  const V sum = hn::Add(x, one);
  // What the sum's rounding lost counts by the logarithm's slope.
  const V lost = hn::Div(hn::Sub(x, hn::Sub(sum, one)), sum);
  V n;
  const V log = hn::Add(SplitLog(sum, n), lost);
  return WithSpecialLogs(sum, hn::CopySign(JoinLog(n, log), x));
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
