// OpenBLAS and LAPACKE, tamed: linking this makes them run on the calling
// thread alone, and keeps them from printing. Include it instead of their own
// headers.

#ifndef TENSORD_CORE_KERNELS_LINALG_OPENBLAS_H_
#define TENSORD_CORE_KERNELS_LINALG_OPENBLAS_H_

#include <complex>
#include <cstdint>
#include <limits>
#include <string_view>

#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <cblas.h>    // IWYU pragma: export
#include <lapacke.h>  // IWYU pragma: export

namespace tensord::kernels {

// The largest extent, stride or workspace that the libraries can be told of.
inline constexpr int64_t kMaxBlasSize = std::numeric_limits<int32_t>::max();

// The family of CPUs whose kernels OpenBLAS has chosen, such as "Zen".
std::string_view OpenBlasKernels();

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_OPENBLAS_H_
