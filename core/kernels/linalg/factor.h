// The triangular factorisations, and what follows from them.
//
// Each function takes the matrices in the last two axes of `x`, in any layout,
// and computes in `dtype`: f32, f64, c64 or c128. Shapes are as in the Array
// API standard, and the caller has checked them.

#ifndef TENSORD_CORE_KERNELS_LINALG_FACTOR_H_
#define TENSORD_CORE_KERNELS_LINALG_FACTOR_H_

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Reads the triangle that it gives, or fails with NOT_POSITIVE_DEFINITE.
absl::StatusOr<Tensor> Cholesky(const Context& context, const Tensor& x,
                                Dtype dtype, bool upper);

// Q and R. Q is square if `complete`.
absl::StatusOr<Tensors> Qr(const Context& context, const Tensor& x, Dtype dtype,
                           bool complete);

absl::StatusOr<Tensor> Determinant(const Context& context, const Tensor& x,
                                   Dtype dtype);

// The determinant's sign, and the logarithm of its magnitude.
absl::StatusOr<Tensors> LogDeterminant(const Context& context, const Tensor& x,
                                       Dtype dtype);

// The y with x y = b, or SINGULAR_MATRIX. The batch of `x` broadcasts to that
// of `b`.
absl::StatusOr<Tensor> Solve(const Context& context, const Tensor& x,
                             const Tensor& b, Dtype dtype);

absl::StatusOr<Tensor> Inverse(const Context& context, const Tensor& x,
                               Dtype dtype);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_FACTOR_H_
