// Settings of the build with AddressSanitizer and UBSan.

#include "hwy/targets.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the runtimes look for these.

// The server answers a failed allocation with an error. The other two settings
// leave out the slowest checks' costs: fake stacks, and deep traces of malloc.
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:detect_stack_use_after_return=0:"
         "malloc_context_size=12:handle_abort=1";
}

extern "C" const char* __ubsan_default_options() {
  return "print_stacktrace=1";
}

// NOLINTEND(bugprone-reserved-identifier)

#if HWY_ARCH_X86
// The kernels of this build have only AVX2, so a test that tries every target
// should find only that one.
[[gnu::constructor]] static void KeepOnlyAvx2() {
  hwy::DisableTargets(~HWY_AVX2);
}
#endif
