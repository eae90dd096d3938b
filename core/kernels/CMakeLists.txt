tensord_library(tensord_kernels
  tensord_tensor DNNL::dnnl hwy::hwy hwy::hwy_contrib openblas sleef::sleef)
target_link_libraries(tensord_kernels PRIVATE utf8_range::utf8_validity)

# Each SIMD target is another copy of every kernel to compile. On x86 these leave
# SSE2, AVX2 and AVX-512; on Arm, NEON.
target_compile_definitions(tensord_kernels PUBLIC
  "HWY_DISABLED_TARGETS=(~(HWY_SSE2|HWY_AVX2|HWY_AVX3|HWY_NEON_WITHOUT_AES|HWY_EMU128|HWY_SCALAR))")
