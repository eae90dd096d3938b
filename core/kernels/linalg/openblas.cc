#include "core/kernels/linalg/openblas.h"

#include <cstddef>
#include <string_view>

extern "C" {

// Only builds of OpenBLAS with threads of their own have it.
__attribute__((weak)) int blas_thread_shutdown_();

// Replaces LAPACK's handler of bad arguments, which prints, and in some builds
// exits. The routine's `info` reports the same.
void xerbla_(const char* /*routine*/, const int* /*argument*/,
             size_t /*length*/) {}

}  // extern "C"

namespace tensord::kernels {
namespace {

// OpenBLAS starts a spinning thread per CPU of the host as it is loaded, before
// any of our code can tell it not to. They are joined before main begins.
__attribute__((constructor)) void StopOpenBlasThreads() {
  openblas_set_num_threads(1);
  if (blas_thread_shutdown_ != nullptr) blas_thread_shutdown_();
}

}  // namespace

std::string_view OpenBlasKernels() { return openblas_get_corename(); }

}  // namespace tensord::kernels
