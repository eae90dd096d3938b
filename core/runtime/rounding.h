// Rounding up of sizes: `a` is not negative, and what divides it is positive.

#ifndef TENSORD_CORE_RUNTIME_ROUNDING_H_
#define TENSORD_CORE_RUNTIME_ROUNDING_H_

#include <cstdint>

namespace tensord::inline runtime {

constexpr int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }

constexpr int64_t RoundUp(int64_t a, int64_t multiple) {
  return CeilDivide(a, multiple) * multiple;
}

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_ROUNDING_H_
