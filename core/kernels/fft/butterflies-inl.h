// The arithmetic of a transform, on a panel: an array of complex numbers that
// has another line in each lane. No value ever moves between lanes.

#if defined(TENSORD_CORE_KERNELS_FFT_BUTTERFLIES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_FFT_BUTTERFLIES_INL_H_
#undef TENSORD_CORE_KERNELS_FFT_BUTTERFLIES_INL_H_
#else
#define TENSORD_CORE_KERNELS_FFT_BUTTERFLIES_INL_H_
#endif

#include <complex>
#include <cstdint>
#include <numbers>

#include "absl/types/span.h"
#include "core/kernels/fft/fft_plan.h"
#include "core/kernels/simd/lanes-inl.h"
#include "core/kernels/simd/prefetch.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE::lanes {

// The radix of the loop that takes any odd one.
inline constexpr int kAnyRadix = 0;

// Memory to fetch while a panel is transformed: the lines that it will be
// written to, and those that will be read next. Otherwise the CPU would take
// turns at waiting for memory and at arithmetic.
struct Errands {
  template <int kLines>
  HWY_INLINE void RunSome() {
    if (bytes <= 0) return;
    for (int i = 0; i < kLines; ++i) {
      // NOLINTBEGIN(performance-no-int-to-ptr): no pointer may pass the end.
      __builtin_prefetch(reinterpret_cast<const void*>(reading), 0, 2);
      __builtin_prefetch(reinterpret_cast<const void*>(writing), 1, 2);
      // NOLINTEND(performance-no-int-to-ptr)
      reading += kCacheLine;
      writing += kCacheLine;
    }
    bytes -= kLines * kCacheLine;
  }

  uintptr_t reading = 0;
  uintptr_t writing = 0;
  int64_t bytes = 0;
};

// The numbers of one butterfly, which its results replace.
template <typename T, bool kTwiddled>
struct Wing {
  HWY_INLINE Pair<T> operator[](int j) const { return first[j * stride]; }
  HWY_INLINE void Set(int j, Pair<T> y) const {
    if (kTwiddled && j > 0) y = y * All(twiddles[j - 1]);
    first[j * stride] = y;
  }

  Pair<T>* first;
  int64_t stride;
  const std::complex<T>* twiddles;
};

// The transform of four numbers, as every `step`th result.
template <typename T, typename W>
HWY_INLINE void Butterfly4(Pair<T> a, Pair<T> b, Pair<T> c, Pair<T> d, W x,
                           int step) {
  x.Set(0, (a + c) + (b + d));
  x.Set(2 * step, (a + c) - (b + d));
  x.Set(step, (a - c).MinusI(b - d));
  x.Set(3 * step, (a - c).PlusI(b - d));
}

template <typename T, typename W>
HWY_INLINE void Butterfly8(W x) {
  Pair<T> sums[4];
  Pair<T> differences[4];
  for (int j = 0; j < 4; ++j) {
    sums[j] = x[j] + x[j + 4];
    differences[j] = x[j] - x[j + 4];
  }
  Butterfly4(sums[0], sums[1], sums[2], sums[3], x, 2);
  const Vector<T> cosine = All<T>(std::numbers::sqrt2_v<T> / 2);
  const Pair<T> across = (differences[1] - differences[3]) * cosine;
  const Pair<T> along = (differences[1] + differences[3]) * cosine;
  x.Set(1, (differences[0] + across).MinusI(along + differences[2]));
  x.Set(7, (differences[0] + across).PlusI(along + differences[2]));
  x.Set(3, (differences[0] - across).MinusI(along - differences[2]));
  x.Set(5, (differences[0] - across).PlusI(along - differences[2]));
}

// Inputs j and radix - j share a cosine and have opposite sines.
template <int kRadix, typename T, typename W>
HWY_INLINE void OddButterfly(W x, int any_radix, const std::complex<T>* units) {
  const int radix = kRadix == kAnyRadix ? any_radix : kRadix;
  constexpr int kRoom = (kRadix == kAnyRadix ? kMaxRadix : kRadix) / 2 + 1;
  Pair<T> sums[kRoom];
  Pair<T> differences[kRoom];
  const Pair<T> first = x[0];
  Pair<T> total = first;
  for (int j = 1; j <= radix / 2; ++j) {
    sums[j] = x[j] + x[radix - j];
    differences[j] = x[j] - x[radix - j];
    total = total + sums[j];
  }
  x.Set(0, total);
  for (int k = 1; k <= radix / 2; ++k) {
    Pair<T> even = MulAdd(sums[1], All(units[k].real()), first);
    Pair<T> odd = differences[1] * All(units[k].imag());
    for (int j = 2, angle = 2 * k; j <= radix / 2; ++j, angle += k) {
      if (angle >= radix) angle -= radix;
      even = MulAdd(sums[j], All(units[angle].real()), even);
      odd = MulAdd(differences[j], All(units[angle].imag()), odd);
    }
    x.Set(k, even.PlusI(odd));
    x.Set(radix - k, even.MinusI(odd));
  }
}

template <int kRadix, typename T, typename W>
HWY_INLINE void Butterfly(const FftPass<T>& pass, W x) {
  if constexpr (kRadix == 2) {
    const Pair<T> difference = x[0] - x[1];
    x.Set(0, x[0] + x[1]);
    x.Set(1, difference);
  } else if constexpr (kRadix == 4) {
    Butterfly4(x[0], x[1], x[2], x[3], x, 1);
  } else if constexpr (kRadix == 8) {
    Butterfly8<T>(x);
  } else {
    OddButterfly<kRadix>(x, pass.radix, pass.units);
  }
}

template <int kRadix, typename T>
HWY_NOINLINE void Butterflies(const FftPass<T> pass, Pair<T>* data,
                              const Pair<T>* end, Errands& all_errands) {
  constexpr int kLines = kRadix < 3 ? 1 : (kRadix + 1) / 4;
  Errands errands = all_errands;
  for (; data < end; data += pass.radix * pass.length) {
    // Multiplying by 1 + 0i would also turn an infinity into NaN.
    Butterfly<kRadix>(pass, Wing<T, false>{data, pass.length});
    errands.RunSome<kLines>();
    const std::complex<T>* twiddles = pass.twiddles;
    for (int64_t p = 1; p < pass.length; ++p, twiddles += pass.radix - 1) {
      Butterfly<kRadix>(pass, Wing<T, true>{data + p, pass.length, twiddles});
      errands.RunSome<kLines>();
    }
  }
  all_errands = errands;
}

template <typename T>
void RunPass(const FftPass<T>& pass, Pair<T>* data, const Pair<T>* end,
             Errands& errands) {
  // clang-format off
  switch (pass.radix) {
    case 2:  return Butterflies<2>(pass, data, end, errands);
    case 3:  return Butterflies<3>(pass, data, end, errands);
    case 4:  return Butterflies<4>(pass, data, end, errands);
    case 5:  return Butterflies<5>(pass, data, end, errands);
    case 7:  return Butterflies<7>(pass, data, end, errands);
    case 8:  return Butterflies<8>(pass, data, end, errands);
    default: return Butterflies<kAnyRadix>(pass, data, end, errands);
  }
  // clang-format on
}

// Each part is finished before the next, down to parts that fit the L1 cache.
template <typename T>
void RunPasses(absl::Span<const FftPass<T>> passes, Pair<T>* data,
               Errands& errands) {
  constexpr int64_t kCached = (16 << 10) / sizeof(Pair<T>);
  if (passes.empty()) return;
  const FftPass<T>& first = passes.front();
  const int64_t count = first.radix * first.length;
  if (count <= kCached) {
    for (const FftPass<T>& pass : passes)
      RunPass(pass, data, data + count, errands);
    return;
  }
  RunPass(first, data, data + count, errands);
  for (int j = 0; j < first.radix; ++j) {
    RunPasses(passes.subspan(1), data + j * first.length, errands);
  }
}

// Bluestein's transform of `data`, which ends in its natural order.
template <typename T>
void Convolve(const FftPlan<T>& plan, Pair<T>* data, Pair<T>* spare,
              Errands& errands) {
  const int64_t points = plan.transform.points();
  const int64_t room = plan.room;
  const auto* const order = plan.order->template as<int32_t>();
  const auto* const chirp = plan.chirp.template data<std::complex<T>>();
  const auto* const filter = plan.filter.template data<std::complex<T>>();
  for (int64_t j = 0; j < points; ++j) {
    data[j] = data[j] * All(chirp[j]);
  }
  hwy::ZeroBytes(data + points, (room - points) * sizeof(Pair<T>));
  RunPasses<T>(plan.passes, data, errands);
  for (int64_t k = 0; k < room; ++k) {
    spare[k] = data[order[k]] * All(filter[k]);
  }
  RunPasses<T>(plan.passes, spare, errands);
  data[0] = spare[0];
  for (int64_t k = 1; k < points; ++k) {
    data[k] = spare[order[room - k]] * All(chirp[k]);
  }
}

// Converts frequencies k and points() - k between the spectrum of a real signal
// and that of its samples taken in pairs. `factor` is the MirrorFactor of k,
// which decides the direction, and `weight` is MirrorWeight.
template <typename T>
HWY_INLINE void Mirror(Pair<T> factor, Vector<T> weight, Pair<T>& front,
                       Pair<T>& back) {
  const Pair<T> own = front * weight;
  const Pair<T> opposite = Conjugate(back) * weight;
  const Pair<T> odd = (own - opposite) * factor;
  back = Conjugate(own + opposite - odd);
  front = own + opposite + odd;
}

template <typename T>
HWY_INLINE Vector<T> MirrorWeight(const Transform& transform) {
  return All<T>(transform.form == Transform::kToReal ? 1 : 0.5);
}

}  // namespace tensord::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_CORE_KERNELS_FFT_BUTTERFLIES_INL_H_
