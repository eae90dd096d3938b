// The tables with which panels.h transforms lines of one length: by passes of
// butterflies if its prime factors are small, else by Bluestein's convolution.

#ifndef TENSORD_CORE_KERNELS_FFT_FFT_PLAN_H_
#define TENSORD_CORE_KERNELS_FFT_FFT_PLAN_H_

#include <complex>
#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "core/kernels/fft/fourier.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// A pass costs its radix per element, so larger primes go to Bluestein.
inline constexpr int kMaxRadix = 31;

// Cuts each transform of `radix * length` numbers into `radix` of `length`, in
// place, by decimation in frequency.
template <typename T>
struct FftPass {
  int radix;  // 4, 8, or a prime up to kMaxRadix.
  int64_t length;
  // The radix's roots of unity.
  const std::complex<T>* units;
  // For each position from 1 on, the factors of its results from 1 on.
  const std::complex<T>* twiddles;
};

// The factor that parts frequency k of a halved transform from frequency
// points() - k. `root` is the kth of its length, in its direction.
inline Complex128 MirrorFactor(const Transform& transform, Complex128 root) {
  const Complex128 turned(-root.imag(), root.real());
  return transform.form == Transform::kToReal ? turned : -turned;
}

// Where two such frequencies are in a panel, and the first one's MirrorFactor.
template <typename T>
struct MirrorStep {
  int32_t front;
  int32_t back;
  std::complex<T> factor;
};

// T is float or double. The passes leave the frequencies out of order, and go
// forward only. Neither costs anything, since results are read through a table:
// the inverse transform has the same results in reverse.
template <typename T>
struct FftPlan {
  static absl::StatusOr<FftPlan> Make(const Context& context,
                                      const Transform& transform);

  bool convolves() const { return room > transform.points(); }

  Transform transform;
  int64_t room;  // The length that the passes transform.
  absl::InlinedVector<FftPass<T>, 8> passes;
  std::shared_ptr<Buffer> factors;  // What the passes point into.
  // int32_t: where the passes leave each frequency.
  std::shared_ptr<Buffer> order;
  // int32_t: where each real number of the result ends up, counting in real
  // numbers. The last frequency of a halved transform is beyond the room.
  std::shared_ptr<Buffer> slots;
  // int32_t: which of the points() results is at each place. What changes the
  // results goes by places, since scattered writes are several times slower.
  std::shared_ptr<Buffer> results;
  // For a halved transform, points() / 2 of MirrorStep<T>.
  std::shared_ptr<Buffer> mirror_steps;
  // If it convolves: those of Chirp, but with the taps transformed.
  Tensor chirp;
  Tensor filter;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_FFT_FFT_PLAN_H_
