// OpenBLAS and LAPACKE, tamed: linking this makes them run on the calling
// thread alone, and keeps them from printing. Include it instead of their own
// headers.

#ifndef TENSORD_CORE_KERNELS_LINALG_OPENBLAS_H_
#define TENSORD_CORE_KERNELS_LINALG_OPENBLAS_H_

#include <dlfcn.h>

#include <complex>
#include <cstdint>
#include <limits>
#include <string_view>

#include "absl/log/check.h"

#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
#include <cblas.h>    // IWYU pragma: export
#include <lapacke.h>  // IWYU pragma: export

namespace tensord::kernels {

// The largest extent, stride or workspace that the libraries can be told of.
inline constexpr int64_t kMaxBlasSize = std::numeric_limits<int32_t>::max();

// The family of CPUs whose kernels OpenBLAS has chosen, such as "Zen".
std::string_view OpenBlasKernels();

// OpenBLAS's definition of a function that the program defines too.
template <auto Ours>
auto Original(const char* name) {
  static void* const original = dlsym(RTLD_NEXT, name);
  CHECK(original != nullptr) << name;
  return reinterpret_cast<decltype(Ours)>(original);
}

// Most of OpenBLAS's routines borrow a buffer, under one lock for the process.
// On small matrices, threads spend longer on that lock than on the work. While
// a lease lives, its thread keeps the buffer from one call to the next. There
// are only so many buffers, so the thread must not wait meanwhile, as it may in
// a check for cancellation. Leases do not nest.
class BlasBufferLease {
 public:
  BlasBufferLease();
  BlasBufferLease(const BlasBufferLease&) = delete;
  BlasBufferLease& operator=(const BlasBufferLease&) = delete;
  ~BlasBufferLease();
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_OPENBLAS_H_
