// Transforms lines side by side, one in each SIMD lane, so that every length
// and every axis is vectorised alike. The lines are read once, into a panel
// that stays in the cache for the whole transform, and are written once.

#ifndef TENSORD_CORE_KERNELS_FFT_PANELS_H_
#define TENSORD_CORE_KERNELS_FFT_PANELS_H_

#include <complex>
#include <cstdint>

#include "core/kernels/fft/fft_plan.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// A panel of so many points is about as large as the L2 cache.
inline constexpr int64_t kLongestPanel = 8192;

// A factor for each result of each line, in two short tables: that of result
// k > 0 is element k % F of the line in `factors`, times element F + k / F,
// where F is 2 to the power `bits`.
struct Twist {
  Tensor factors;
  int bits;
};

// Transforms each line along the last axis of `from` into that of `to`, which
// may be the same tensor. They have any layout, and the plan's precision. A
// line of `from` is padded with zeros, and may be real for a complex transform.
// T is float or double.
template <typename T>
absl::Status TransformLines(const Context& context, const FftPlan<T>& plan,
                            const Tensor& from, const Tensor& to,
                            const Twist* twist = nullptr);

// Some of the frequencies of one line of a halved transform that is too long
// for a panel, and their opposites.
template <typename T>
struct MirrorRun {
  const std::complex<T>* from;
  std::complex<T>* to;  // May be `from`.
  int64_t first;        // At least 1.
  int64_t count;        // They end at half of points(), at the latest.
  // The MirrorFactor of `first + j` is `factor` times roots[j]. There are roots
  // to the end of the vector that holds the last.
  std::complex<T> factor;
  const std::complex<T>* roots;
};

// Converts between the spectrum of a real signal and that of its samples taken
// in pairs, in the direction that `transform` needs.
template <typename T>
void MirrorFrequencies(const Transform& transform, const MirrorRun<T>& run);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_FFT_PANELS_H_
