// Arrays from short descriptions, separated by spaces:
//
//   f32[2,3]        seeded numbers of any size, a quarter of them special
//   T[2,3]          the same in the dtype under test
//   i8[3]=1,-2,3    these numbers; also nan, inf and 1+2j
//   i64[9]:-3..2    seeded integers between these bounds
//   T[1100]:special every special number; in two inputs, every pair of them
//   T[9]:moderate   as without a suffix, but if complex of magnitude about 1
//   T[9]:small      up to 4, in quarters if inexact, so that sums are exact
//   T[9]:spiked     small with a few NaNs and infinities, or any integers
//   T[9]:unit       numbers whose products are exact and do not vanish
//   true 2 2.5 1j   a weak scalar
//
// The special numbers are NaN, infinities, zeros, subnormals, the dtype's
// bounds, and arguments at which common functions change their behaviour.

#ifndef TENSORD_TESTS_CORE_OPS_EXAMPLES_H_
#define TENSORD_TESTS_CORE_OPS_EXAMPLES_H_

#include <cstdint>
#include <random>
#include <string_view>

#include "tests/core/ops/array.h"

namespace tensord::ops::testing {

// The same draws on every platform, which <random>'s distributions are not.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t Bits() { return engine_(); }
  // Both bounds can come up.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(Bits() % (high - low + 1));
  }
  bool OneIn(int64_t count) { return Between(1, count) == 1; }
  template <typename List>
  auto Pick(const List& list) {
    return list[Between(0, std::ssize(list) - 1)];
  }

 private:
  std::mt19937_64 engine_;
};

enum class Elements {
  kDrawn,
  // Drawn, then repeated along one axis, so that a broadcast view can hold
  // them.
  kRepeated,
  // Only those that the description lists.
  kListed,
};

Arrays MakeArrays(std::string_view description, Dtype tested = Dtype::kF32,
                  Elements elements = Elements::kDrawn);

}  // namespace tensord::ops::testing

#endif  // TENSORD_TESTS_CORE_OPS_EXAMPLES_H_
