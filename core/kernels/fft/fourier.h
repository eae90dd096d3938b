// Discrete Fourier transforms along an axis, in O(n log n) at every length.

#ifndef TENSORD_CORE_KERNELS_FFT_FOURIER_H_
#define TENSORD_CORE_KERNELS_FFT_FOURIER_H_

#include <cstdint>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

struct Transform {
  enum Form {
    kComplex,
    kFromReal,  // Gives the first length / 2 + 1 results.
    kToReal,    // Takes the first length / 2 + 1 of a Hermitian sequence.
  };

  int64_t input_extent() const {
    return form == kToReal ? length / 2 + 1 : length;
  }
  int64_t result_extent() const {
    return form == kFromReal ? length / 2 + 1 : length;
  }

  // A real transform of even length is a complex one of half the length, on the
  // samples taken in pairs.
  bool halves() const { return form != kComplex && length % 2 == 0; }
  // The length of the complex transform that does the work.
  int64_t points() const { return halves() ? length / 2 : length; }

  Form form = kComplex;
  int axis = 0;
  int64_t length = 1;    // At least 1.
  bool inverse = false;  // Whether the exponent's sign is positive.
  double scale = 1;
};

// The transform of `x`, cut or padded with zeros to its input_extent().
// `precision` is f32 or f64: the dtype of the result or of its parts. A line's
// bits depend neither on the thread count nor on the other lines.
absl::StatusOr<Tensor> Fourier(const Context& context, Tensor x,
                               const Transform& transform, Dtype precision);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_FFT_FOURIER_H_
