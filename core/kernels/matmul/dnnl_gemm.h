// Matrix products by oneDNN, on the context's threads and memory.

#ifndef TENSORD_CORE_KERNELS_MATMUL_DNNL_GEMM_H_
#define TENSORD_CORE_KERNELS_MATMUL_DNNL_GEMM_H_

#include "core/kernels/matmul/gemm.h"

namespace tensord::kernels {

// What oneDNN may use of this CPU, which ONEDNN_MAX_CPU_ISA can lower.
struct DnnlFeatures {
  bool bf16 = false;
  bool vnni = false;
};
DnnlFeatures DnnlFeaturesInUse();

// Computes one product after another, each on all threads, and returns true; or
// returns false if oneDNN has no fast kernel that gives the right result. It
// has them, on some CPUs, for f32 or bf16 into f32 and for 8-bit integers into
// u32. The inner dimension is not in parts, and c is row-major.
absl::StatusOr<bool> DnnlGemm(const Context& context, const Gemm& gemm);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_DNNL_GEMM_H_
