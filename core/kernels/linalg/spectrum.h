// Eigenvalues and singular values, with or without their vectors.
//
// Each function takes the matrices in the last two axes of `x`, in any layout,
// and computes in `dtype`: f32, f64, c64 or c128. Shapes are as in the Array
// API standard, and the caller has checked them. A matrix with NaN or an
// infinity fails with NO_CONVERGENCE.

#ifndef TENSORD_CORE_KERNELS_LINALG_SPECTRUM_H_
#define TENSORD_CORE_KERNELS_LINALG_SPECTRUM_H_

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// How many matrix products one of these decompositions is worth.
inline constexpr int kSpectrumWeight = 16;

// The eigenvalues and, if asked for, the eigenvectors; both complex.
absl::StatusOr<Tensors> Eigen(const Context& context, const Tensor& x,
                              Dtype dtype, bool vectors);

// The same of Hermitian matrices, read from their lower triangles. The
// eigenvalues are real and ascend.
absl::StatusOr<Tensors> HermitianEigen(const Context& context, const Tensor& x,
                                       Dtype dtype, bool vectors);

// U, the singular values, and the conjugate transpose of V. U and V are square
// if `full`.
absl::StatusOr<Tensors> Svd(const Context& context, const Tensor& x,
                            Dtype dtype, bool full);

// They descend.
absl::StatusOr<Tensor> SingularValues(const Context& context, const Tensor& x,
                                      Dtype dtype);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_SPECTRUM_H_
