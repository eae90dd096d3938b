// Logarithms of f32 and f64, which take a third of the time of SLEEF's and are
// within 2 ULP.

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
// 1/2 and 2. x is positive and finite.
template <typename V>
HWY_INLINE V SplitLog(V x, V& n) {
  using T = hn::TFromV<V>;
  using Bits = hwy::MakeUnsigned<T>;
  using Limits = std::numeric_limits<T>;
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  constexpr int kPlaces = Limits::digits - 1;
  constexpr T kUnit = Bits{1} << kPlaces;  // Its last place is worth 1.
  constexpr Bits kLeast = std::bit_cast<Bits>(std::numbers::sqrt2_v<T> / 2);

  const auto subnormal = hn::Lt(x, hn::Set(d, Limits::min()));
  x = hn::IfThenElse(subnormal, hn::Mul(x, hn::Set(d, kUnit)), x);
  // This carries into the exponent from the root of 2 on.
  const auto bits = hn::Add(hn::BitCast(du, x),
                            hn::Set(du, std::bit_cast<Bits>(T{1}) - kLeast));
  const V exponent =
      hn::Or(hn::BitCast(d, hn::ShiftRight<kPlaces>(bits)), hn::Set(d, kUnit));
  n = hn::Sub(hn::Sub(exponent, hn::Set(d, kUnit + (Limits::max_exponent - 1))),
              hn::IfThenElseZero(subnormal, hn::Set(d, kPlaces)));
  const auto fraction = hn::And(bits, hn::Set(du, hwy::MantissaMask<T>()));
  const V m = hn::BitCast(d, hn::Add(fraction, hn::Set(du, kLeast)));

  // With f = m - 1 and s = f / (m + 1), log(m) = 2 (s + s^3/3 + s^5/5 + ...).
  // Writing 2s as f - sf leaves the largest term exact.
  constexpr auto kTerms =
      Series<kIsSingle<V> ? 4 : 10>([](int i) { return 2.0 / (2 * i + 3); });
  const V f = hn::Sub(m, Constant(x, 1));
  const V s = hn::Div(f, hn::Add(m, Constant(x, 1)));
  const V square = hn::Mul(s, s);
  return hn::NegMulAdd(s, hn::NegMulAdd(square, Polynomial(square, kTerms), f),
                       f);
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

// log(x) + `small`, for a positive and finite x.
template <typename V>
HWY_INLINE V LogPlus(V x, V small) {
  // ln 2 in two parts, of which the first times n is exact.
  constexpr double kHigh = 0x1.62e4p-1;
  constexpr double kLow = 0x1.7f7d1cf79abcap-20;
  V n;
  const V log = SplitLog(x, n);
  return hn::MulAdd(n, Constant(x, kHigh),
                    hn::Add(log, hn::MulAdd(n, Constant(x, kLow), small)));
}

template <typename V>
HWY_INLINE V Log(V x) {
  return WithSpecialLogs(x, LogPlus(x, Constant(x, 0)));
}

template <typename V>
HWY_INLINE V Log2(V x) {
  V n;
  const V log = SplitLog(x, n);
  return WithSpecialLogs(x,
                         hn::MulAdd(log, Constant(x, std::numbers::log2e), n));
}

template <typename V>
HWY_INLINE V Log1p(V x) {
  const V one = Constant(x, 1);
  const V sum = hn::Add(x, one);
  // What the sum's rounding lost counts by the logarithm's slope.
  const V lost = hn::Div(hn::Sub(x, hn::Sub(sum, one)), sum);
  return WithSpecialLogs(sum, hn::CopySign(LogPlus(sum, lost), x));
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
