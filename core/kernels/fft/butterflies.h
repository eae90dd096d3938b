// One pass of a Stockham FFT. It sorts as it goes, from one array into another,
// so there is no bit reversal and every inner loop is over adjacent elements.

#ifndef TENSORD_CORE_KERNELS_FFT_BUTTERFLIES_H_
#define TENSORD_CORE_KERNELS_FFT_BUTTERFLIES_H_

#include <complex>
#include <cstdint>

namespace tensord::kernels {

// A pass costs its radix per element, so larger primes go to Bluestein.
inline constexpr int kMaxRadix = 31;

// Complex numbers with their parts in two arrays, which suits SIMD.
template <typename T>
struct Split {
  std::complex<T> Get(int64_t i) const { return {real[i], imag[i]}; }
  void Set(int64_t i, std::complex<T> value) const {
    real[i] = value.real();
    imag[i] = value.imag();
  }

  T* real;
  T* imag;
};

// Turns `width` interleaved transforms of length `radix * length` into
// `radix * width` of length `length`.
template <typename T>
struct Pass {
  Split<T> from;
  Split<T> to;
  int radix;  // 4, or a prime up to kMaxRadix.
  int64_t length;
  int64_t width;
  // roots[j * root_step] is exp(-2 pi i j / (radix * length)).
  const std::complex<T>* roots;
  int64_t root_step;
};

void RunPass(const Pass<float>& pass);
void RunPass(const Pass<double>& pass);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_FFT_BUTTERFLIES_H_
