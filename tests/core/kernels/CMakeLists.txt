tensord_test(kernels_test tensord_kernels)

# Without AVX2 oneDNN generates no products, as on most Arm CPUs.
add_test(NAME kernels_test_without_avx2 COMMAND kernels_test --gtest_brief=1
         "--gtest_filter=*PackedProductTest*/1:*MatmulTest.OneDnn*/1")
set_tests_properties(kernels_test_without_avx2 PROPERTIES
  ENVIRONMENT ONEDNN_MAX_CPU_ISA=SSE41)
