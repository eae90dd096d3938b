// Tells apart CPUs that have the same instructions but want other tuning.

#ifndef TENSORD_CORE_KERNELS_SIMD_CPU_H_
#define TENSORD_CORE_KERNELS_SIMD_CPU_H_

namespace tensord::kernels {

// Whether this is a Skylake server, or a successor with the same core.
inline bool IsSkylakeServer() {
#ifdef __x86_64__
  return __builtin_cpu_is("skylake-avx512") ||
         __builtin_cpu_is("cascadelake") || __builtin_cpu_is("cooperlake");
#else
  return false;
#endif
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SIMD_CPU_H_
