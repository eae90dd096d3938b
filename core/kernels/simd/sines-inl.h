// The sine and the cosine of one angle together, for f32 and f64.

#if defined(TENSORD_CORE_KERNELS_SIMD_SINES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_SINES_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_SINES_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_SINES_INL_H_
#endif

#include <array>
#include <numbers>

#include "core/kernels/simd/series-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

// Up to this magnitude of the angle, SineAndCosine is within 2 ULP. Without a
// fused multiply-add, the angle's reduction adds an error of its last place.
inline constexpr double kLargestExactAngle =
    HWY_NATIVE_FMA ? 0x1p16 : std::numbers::pi / 4;

// Taylor's coefficient of x^power, in the sine or the cosine.
constexpr double SineTerm(int power) {
  return (power / 2 % 2 == 0 ? 1 : -1) / Factorial(power);
}

template <Sums kSums = Sums::kFused, typename V>
HWY_INLINE void SineAndCosine(V x, V& sine, V& cosine) {
  const hn::DFromV<V> d;
  const hn::RebindToUnsigned<decltype(d)> du;
  // Adding this rounds to an integer, and leaves that in the low bits.
  const V shifter = Constant(x, kIsSingle<V> ? 0x1.8p23 : 0x1.8p52);
  const V shifted =
      ProductPlus<kSums>(x, Constant(x, 2 / std::numbers::pi), shifter);
  const V quarters = hn::Sub(shifted, shifter);

  // pi / 2 in three parts. All are positive, which keeps a zero's sign.
  constexpr auto kParts =
      kIsSingle<V> ? std::array{0x1.921fb4p0, 0x1.4442dp-24, 0x1.846988p-48}
                   : std::array{0x1.921fb54442d18p0, 0x1.1a62633145c06p-54,
                                0x1.c1cd129024e08p-107};
  V r = x;
  for (const double part : kParts)
    r = ProductPlus<kSums>(quarters, Constant(x, -part), r);

  constexpr size_t kCount = kIsSingle<V> ? 4 : 8;
  constexpr auto kOdd =
      Series<kCount>([](int i) { return SineTerm(2 * i + 3); });
  constexpr auto kEven =
      Series<kCount + 2>([](int i) { return SineTerm(2 * i); });
  const V square = hn::Mul(r, r);
  const V odd =
      hn::CopySign(ProductPlus<kSums>(hn::Mul(r, square),
                                      Polynomial<kSums>(square, kOdd), r),
                   r);
  const V even = Polynomial<kSums>(square, kEven);

  // Each quarter turn takes (cos, sin) to (-sin, cos).
  const auto turns = hn::BitCast(du, shifted);
  const auto swapped = hn::RebindMask(d, hn::TestBit(turns, hn::Set(du, 1)));
  const auto sign_after = [&](auto count) HWY_ATTR {
    constexpr int kShift = 8 * sizeof(hn::TFromV<V>) - 2;
    return hn::And(hn::BitCast(d, hn::ShiftLeft<kShift>(count)),
                   hn::SignBit(d));
  };
  sine = hn::Xor(hn::IfThenElse(swapped, even, odd), sign_after(turns));
  cosine = hn::Xor(hn::IfThenElse(swapped, odd, even),
                   sign_after(hn::Add(turns, hn::Set(du, 1))));
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
