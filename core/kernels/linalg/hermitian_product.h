// The product of a Hermitian matrix and a vector, which is most of the time
// that a large matrix's eigenvalues take. It reads each element once, and BLAS
// has no routine for a part of it that does so.

#ifndef TENSORD_CORE_KERNELS_LINALG_HERMITIAN_PRODUCT_H_
#define TENSORD_CORE_KERNELS_LINALG_HERMITIAN_PRODUCT_H_

#include <cstdint>

#include "core/runtime/context.h"

namespace tensord::kernels {

// y = a x, from the lower triangle of the column-major `a`. T is one of
// LAPACK's four types. The result does not depend on the number of threads.
template <typename T>
absl::Status HermitianProduct(const Context& context, int64_t n, const T* a,
                              int64_t leading, const T* x, T* y);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_HERMITIAN_PRODUCT_H_
