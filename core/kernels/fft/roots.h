// Roots of unity, and the tables of them that transforms multiply by.

#ifndef TENSORD_CORE_KERNELS_FFT_ROOTS_H_
#define TENSORD_CORE_KERNELS_FFT_ROOTS_H_

#include <cstdint>
#include <memory>
#include <utility>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// exp(-2 pi i k / n), for k in [0, n).
Complex128 RootOfUnity(int64_t k, int64_t n);

// All n of them, or their conjugates if `inverse`. Each is a product from two
// tables of about sqrt(n) roots, since a sine costs more than an element's
// whole share of a transform. That makes plans too cheap to be worth keeping.
class RootsOfUnity {
 public:
  static absl::StatusOr<RootsOfUnity> Make(const Context& context, int64_t n,
                                           bool inverse = false);

  Complex128 operator[](int64_t k) const {
    const int64_t fine_count = int64_t{1} << bits_;
    const Complex128 a = tables_->as<Complex128>()[k & (fine_count - 1)];
    const Complex128 b = tables_->as<Complex128>()[fine_count + (k >> bits_)];
    // std::complex would attempt to recover infinities, slowly.
    return {a.real() * b.real() - a.imag() * b.imag(),
            a.real() * b.imag() + a.imag() * b.real()};
  }

 private:
  RootsOfUnity(int bits, std::shared_ptr<Buffer> tables)
      : bits_(bits), tables_(std::move(tables)) {}

  int bits_;
  std::shared_ptr<Buffer> tables_;
};

// Bluestein's method turns a transform of any length n into a convolution:
// multiply by `chirp`, convolve with `taps`, and multiply by `chirp` again.
struct Chirp {
  // T is float or double.
  template <typename T>
  static absl::StatusOr<Chirp> Make(const Context& context, int64_t n,
                                    bool inverse);

  // The length of the convolution, which has no prime factor above 5.
  static int64_t RoomFor(int64_t n);

  Tensor chirp;  // exp(-pi i j^2 / n), or its conjugate if `inverse`.
  Tensor taps;   // RoomFor(n) of them, divided by that number.
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_FFT_ROOTS_H_
