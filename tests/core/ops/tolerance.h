// How close a result must be to its reference.

#ifndef TENSORD_TESTS_CORE_OPS_TOLERANCE_H_
#define TENSORD_TESTS_CORE_OPS_TOLERANCE_H_

#include <string>

#include "tests/core/ops/array.h"

namespace tensord::ops::testing {

// Integers, NaN and infinities must match whatever the tolerance.
struct Tolerance {
  // Whose magnitude sets the size of a unit in the last place.
  enum Scale {
    kElement,           // And zeros must have the right sign.
    kElementOrAnyZero,  // But either zero will do.
    kAtLeastOne,        // For results in which terms of about 1 cancel.
    kLargestElement,    // Of the whole result, or 1 if that is larger.
  };

  // 0 demands the reference, rounded. f16 and bf16 are computed in f32, so they
  // get 1 and only a 32nd of the rest.
  double ulps = 0;
  Scale scale = kElement;
};

// Exact but for the sign of a zero.
inline constexpr Tolerance kAnyZero = {0, Tolerance::kElementOrAnyZero};

// Empty if `actual` has the type of `expected` and is close to such values as
// it has. Otherwise the first difference, with the elements at that place of
// those `inputs` that broadcast to the result.
std::string Difference(const Array& actual, const Array& expected,
                       Tolerance tolerance = {}, const Arrays& inputs = {});

}  // namespace tensord::ops::testing

#endif  // TENSORD_TESTS_CORE_OPS_TOLERANCE_H_
