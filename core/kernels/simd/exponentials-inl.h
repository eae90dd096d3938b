// exp and tanh, inlined for f32, where they are common enough for a call into
// SLEEF to matter. Over every f32 of magnitude 2^-14 to 128, and a sample of
// the rest, the largest errors are 1.1 ULP for exp and 2.5 for tanh.

#if defined(TENSORD_CORE_KERNELS_SIMD_EXPONENTIALS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_EXPONENTIALS_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_EXPONENTIALS_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_EXPONENTIALS_INL_H_
#endif

#include <cstdint>
#include <numbers>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE::f32 {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::Vec<hn::ScalableTag<float>>;
using Integers = hn::Vec<hn::ScalableTag<int32_t>>;

HWY_INLINE Floats All(float value) {
  return hn::Set(hn::ScalableTag<float>(), value);
}

// For a normal result.
HWY_INLINE Floats PowerOfTwo(Integers n) {
  const auto biased = hn::Add(n, hn::Set(hn::ScalableTag<int32_t>(), 127));
  return hn::BitCast(hn::ScalableTag<float>(), hn::ShiftLeft<23>(biased));
}

// Finds n and returns m, such that exp(x) = 2^n (1 + m). |x| is below 128, or
// NaN.
HWY_INLINE Floats SplitExp(Floats x, Integers& n) {
  // Adding this rounds to an integer, and leaves that in the low bits.
  const Floats shifter = All(0x1.8p23F);
  const Floats shifted =
      hn::MulAdd(x, All(std::numbers::log2e_v<float>), shifter);
  const hn::ScalableTag<int32_t> integers;
  n = hn::Sub(hn::BitCast(integers, shifted), hn::BitCast(integers, shifter));

  // ln 2 in two parts, of which the first times n is exact.
  constexpr float kHigh = 0x1.62e4p-1F;
  constexpr auto kLow = static_cast<float>(std::numbers::ln2 - kHigh);
  const Floats whole = hn::Sub(shifted, shifter);
  const Floats r =
      hn::NegMulAdd(whole, All(kLow), hn::NegMulAdd(whole, All(kHigh), x));

  // Taylor's series. With |r| <= ln(2) / 2, the first term left out is under
  // 2^-27.
  Floats series = hn::MulAdd(r, All(1.0F / 5040), All(1.0F / 720));
  series = hn::MulAdd(r, series, All(1.0F / 120));
  series = hn::MulAdd(r, series, All(1.0F / 24));
  series = hn::MulAdd(r, series, All(1.0F / 6));
  series = hn::MulAdd(r, series, All(0.5F));
  return hn::MulAdd(hn::Mul(r, r), series, r);
}

// Unlike Min, this keeps a NaN.
HWY_INLINE Floats AtMost(Floats x, float bound) {
  return hn::IfThenElse(hn::Gt(x, All(bound)), All(bound), x);
}

HWY_INLINE Floats Exp(Floats x) {
  Integers n;
  const Floats m = SplitExp(hn::CopySignToAbs(AtMost(hn::Abs(x), 110), x), n);
  // 2^n in two factors, so that the result can overflow or be subnormal.
  const Integers half = hn::ShiftRight<1>(n);
  return hn::Mul(hn::Mul(hn::Add(m, All(1)), PowerOfTwo(half)),
                 PowerOfTwo(hn::Sub(n, half)));
}

// tanh(x) = e / (e + 2), where e = exp(2x) - 1. From 10 on it rounds to 1.
HWY_INLINE Floats Tanh(Floats x) {
  const Floats magnitude = AtMost(hn::Abs(x), 10);
  Integers n;
  const Floats m = SplitExp(hn::Add(magnitude, magnitude), n);
  const Floats scale = PowerOfTwo(n);
  const Floats e = hn::MulAdd(m, scale, hn::Sub(scale, All(1)));
  return hn::CopySignToAbs(hn::Div(e, hn::Add(e, All(2))), x);
}

}  // namespace tensord::kernels::HWY_NAMESPACE::f32
HWY_AFTER_NAMESPACE();

#endif
