// Runs a test's body with each instruction set that this CPU has.

#ifndef TENSORD_TESTS_CORE_KERNELS_EACH_TARGET_H_
#define TENSORD_TESTS_CORE_KERNELS_EACH_TARGET_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"

namespace tensord::kernels {

inline void OnEachTarget(absl::FunctionRef<void()> body) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace tensord::kernels

#endif  // TENSORD_TESTS_CORE_KERNELS_EACH_TARGET_H_
