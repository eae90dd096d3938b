#include "core/kernels/fft/butterflies.h"

#include <complex>
#include <cstdint>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/fft/butterflies.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The radix of the loop that takes any odd one.
constexpr int kAnyRadix = 0;

// A vector of complex numbers.
template <typename V>
struct Pair {
  HWY_INLINE Pair operator+(Pair other) const {
    return {hn::Add(real, other.real), hn::Add(imag, other.imag)};
  }
  HWY_INLINE Pair operator-(Pair other) const {
    return {hn::Sub(real, other.real), hn::Sub(imag, other.imag)};
  }
  HWY_INLINE Pair TimesI() const { return {hn::Neg(imag), real}; }
  HWY_INLINE Pair Times(V c, V s) const {
    return {hn::NegMulAdd(imag, s, hn::Mul(real, c)),
            hn::MulAdd(real, s, hn::Mul(imag, c))};
  }
  HWY_INLINE Pair PlusScaled(Pair other, V factor) const {
    return {hn::MulAdd(other.real, factor, real),
            hn::MulAdd(other.imag, factor, imag)};
  }

  V real;
  V imag;
};

// The transform of the `radix` vectors at position `p` of the length and `q` of
// the width, times their twiddle factors. `unit` has the roots of `radix`.
template <int kRadix, typename D, typename T>
HWY_INLINE void Butterfly(D d, const Pass<T>& pass, const std::complex<T>* unit,
                          int64_t p, int64_t q) {
  using Number = Pair<hn::Vec<D>>;
  const int radix = kRadix == kAnyRadix ? pass.radix : kRadix;
  const auto in = [&](int j) HWY_ATTR __attribute__((always_inline)) {
    const int64_t at = q + pass.width * (p + pass.length * j);
    return Number{hn::LoadU(d, pass.from.real + at),
                  hn::LoadU(d, pass.from.imag + at)};
  };
  const auto out = [&](int j, Number y) HWY_ATTR
      __attribute__((always_inline)) {
        // Multiplying by 1 + 0i would turn an infinity into NaN.
        if (j > 0 && p > 0) {
          const std::complex<T> root = pass.roots[p * j * pass.root_step];
          y = y.Times(hn::Set(d, root.real()), hn::Set(d, root.imag()));
        }
        const int64_t at = q + pass.width * (radix * p + j);
        hn::StoreU(y.real, d, pass.to.real + at);
        hn::StoreU(y.imag, d, pass.to.imag + at);
      };

  const Number first = in(0);
  if constexpr (kRadix == 2) {
    const Number second = in(1);
    out(0, first + second);
    out(1, first - second);
  } else if constexpr (kRadix == 4) {
    const Number even_sum = first + in(2);
    const Number even_difference = first - in(2);
    const Number odd_sum = in(1) + in(3);
    const Number odd_difference = (in(1) - in(3)).TimesI();
    out(0, even_sum + odd_sum);
    out(1, even_difference - odd_difference);
    out(2, even_sum - odd_sum);
    out(3, even_difference + odd_difference);
  } else {
    // Inputs j and radix - j share a cosine and have opposite sines.
    constexpr int kRoom = (kRadix == kAnyRadix ? kMaxRadix : kRadix) / 2 + 1;
    Number sums[kRoom];
    Number differences[kRoom];
    Number total = first;
    for (int j = 1; j <= radix / 2; ++j) {
      sums[j] = in(j) + in(radix - j);
      differences[j] = in(j)-in(radix - j);
      total = total + sums[j];
    }
    out(0, total);
    for (int k = 1; k <= radix / 2; ++k) {
      Number even = first;
      Number odd{hn::Zero(d), hn::Zero(d)};
      for (int j = 1, angle = k; j <= radix / 2; ++j, angle += k) {
        if (angle >= radix) angle -= radix;
        even = even.PlusScaled(sums[j], hn::Set(d, unit[angle].real()));
        odd = odd.PlusScaled(differences[j], hn::Set(d, unit[angle].imag()));
      }
      out(k, even + odd.TimesI());
      out(radix - k, even - odd.TimesI());
    }
  }
}

template <int kRadix, typename T>
void Butterflies(const Pass<T> pass) {
  const hn::ScalableTag<T> wide;
  const hn::CappedTag<T, 4> narrow;
  const hn::CappedTag<T, 1> single;
  const int64_t wide_lanes = hn::Lanes(wide);
  const int64_t narrow_lanes = hn::Lanes(narrow);
  std::complex<T> unit[kMaxRadix];
  for (int j = 0; j < pass.radix; ++j) {
    unit[j] = pass.roots[j * pass.length * pass.root_step];
  }
  for (int64_t p = 0; p < pass.length; ++p) {
    int64_t q = 0;
    for (; q + wide_lanes <= pass.width; q += wide_lanes) {
      Butterfly<kRadix>(wide, pass, unit, p, q);
    }
    // A lone transform's second pass is four wide.
    for (; kRadix == 4 && q + narrow_lanes <= pass.width; q += narrow_lanes) {
      Butterfly<kRadix>(narrow, pass, unit, p, q);
    }
    for (; q < pass.width; ++q) Butterfly<kRadix>(single, pass, unit, p, q);
  }
}

template <typename T>
void PassOf(const Pass<T>& pass) {
  // clang-format off
  switch (pass.radix) {
    case 2:  return Butterflies<2>(pass);
    case 3:  return Butterflies<3>(pass);
    case 4:  return Butterflies<4>(pass);
    case 5:  return Butterflies<5>(pass);
    default: return Butterflies<kAnyRadix>(pass);
  }
  // clang-format on
}

void FloatPass(const Pass<float>& pass) { PassOf(pass); }
void DoublePass(const Pass<double>& pass) { PassOf(pass); }

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(FloatPass);
HWY_EXPORT(DoublePass);

void RunPass(const Pass<float>& pass) { HWY_DYNAMIC_DISPATCH(FloatPass)(pass); }
void RunPass(const Pass<double>& pass) {
  HWY_DYNAMIC_DISPATCH(DoublePass)(pass);
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
