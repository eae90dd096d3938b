// Factors tiny matrices side by side, one in each SIMD lane, since a call of
// LAPACK costs many times their arithmetic.
//
// Pivots and signs are chosen as LAPACK chooses them. The lanes vouch only for
// matrices that are far from singular and from the ends of their dtype's range.
// Any other goes to the code for all sizes, which alone decides about errors
// and NaN. So a matrix's result never depends on the rest of its batch.

#ifndef TENSORD_CORE_KERNELS_LINALG_TINY_H_
#define TENSORD_CORE_KERNELS_LINALG_TINY_H_

#include "core/kernels/linalg/tiny_kernels.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Computes a TinyFunction for matrices of any size and content.
using General = absl::StatusOr<Tensors> (*)(const Context& context,
                                            const Tensors& inputs, Dtype dtype);

// The results of `general`, apart from their last bits and their layouts. The
// batch of the first of `inputs` broadcasts to that of the last.
absl::StatusOr<Tensors> InLanesIfTiny(const Context& context,
                                      TinyFunction function,
                                      const Tensors& inputs, Dtype dtype,
                                      General general);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_TINY_H_
