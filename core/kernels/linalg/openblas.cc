#include "core/kernels/linalg/openblas.h"

#include <cstddef>
#include <string_view>
#include <utility>

namespace {

thread_local bool leasing = false;
thread_local void* kept_buffer = nullptr;

}  // namespace

extern "C" {

// Only builds of OpenBLAS with threads of their own have it.
__attribute__((weak)) int blas_thread_shutdown_();

// Replaces LAPACK's handler of bad arguments, which prints, and in some builds
// exits. The routine's `info` reports the same.
void xerbla_(const char* /*routine*/, const int* /*argument*/,
             size_t /*length*/) {}

void* blas_memory_alloc(int position) {
  if (kept_buffer != nullptr) return std::exchange(kept_buffer, nullptr);
  return tensord::kernels::Original<blas_memory_alloc>(__func__)(position);
}

void blas_memory_free(void* buffer) {
  if (leasing) std::swap(buffer, kept_buffer);
  if (buffer == nullptr) return;
  tensord::kernels::Original<blas_memory_free>(__func__)(buffer);
}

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

BlasBufferLease::BlasBufferLease() { leasing = true; }

BlasBufferLease::~BlasBufferLease() {
  leasing = false;
  blas_memory_free(std::exchange(kept_buffer, nullptr));
}

}  // namespace tensord::kernels
