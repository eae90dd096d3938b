// The forward complex transform of one length: mixed-radix Stockham passes if
// its prime factors are small, else Bluestein's convolution.
//
// It is written here because FFTW is under the GPL, MKL is for one vendor's
// CPUs, and conda-forge has neither pocketfft nor KISS FFT. It also lets tables
// and scratch come from the budget, and long transforms be cancelled.

#ifndef TENSORD_CORE_KERNELS_FFT_FFT_PLAN_H_
#define TENSORD_CORE_KERNELS_FFT_FFT_PLAN_H_

#include <complex>
#include <cstdint>
#include <memory>

#include "absl/container/inlined_vector.h"
#include "core/kernels/fft/butterflies.h"
#include "core/runtime/context.h"

namespace tensord::kernels {

// exp(-2 pi i j / n) for j in [0, count), as std::complex<T>.
template <typename T>
absl::StatusOr<std::shared_ptr<Buffer>> RootsOfUnity(const Context& context,
                                                     int64_t n, int64_t count);

// a b, without the slow recovery of infinities that std::complex attempts.
template <typename T>
std::complex<T> Times(std::complex<T> a, std::complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(),
          a.real() * b.imag() + a.imag() * b.real()};
}

// T is float or double. Thread-safe.
template <typename T>
class FftPlan {
 public:
  static absl::StatusOr<FftPlan> Make(const Context& context, int64_t length);

  // How many numbers each array needs room for, per signal.
  int64_t room() const { return room_; }

  bool convolves() const { return chirp_ != nullptr; }

  // Transforms `width` signals, of which number j of signal q is at
  // data[j * width + q]. The result is in `data`, which may have changed places
  // with `spare`. Stops early once the request is cancelled.
  void Run(const Context& context, int64_t width, Split<T>& data,
           Split<T>& spare) const;

 private:
  FftPlan() = default;

  absl::Status PrepareConvolution(const Context& context);
  void RunPasses(const Context& context, int64_t width, Split<T>& data,
                 Split<T>& spare) const;

  int64_t length_ = 0;
  int64_t room_ = 0;  // The length that the passes transform.
  absl::InlinedVector<int, 16> radices_;
  std::shared_ptr<Buffer> roots_;
  // For Bluestein: exp(-pi i j^2 / length), and the spectrum of its conjugate.
  std::shared_ptr<Buffer> chirp_;
  std::shared_ptr<Buffer> filter_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_FFT_FFT_PLAN_H_
