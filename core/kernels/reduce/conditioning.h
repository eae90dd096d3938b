// The tests by which a mean or a sum of powers, made in the plain way, is found
// to need more care. T is float or double.

#ifndef TENSORD_CORE_KERNELS_REDUCE_CONDITIONING_H_
#define TENSORD_CORE_KERNELS_REDUCE_CONDITIONING_H_

#include <cmath>
#include <limits>

namespace tensord::kernels {

// False if a sum of `count` powers may have overflowed, or lost more than a
// rounding to underflow. Also false for NaN.
template <typename T>
bool InRange(T sum, T count = 1) {
  return sum >= count * std::numeric_limits<T>::min() &&
         sum <= std::numeric_limits<T>::max();
}

// What to divide numbers by, the largest of which has this magnitude, before
// squaring them. A power of two, so that the division is exact.
template <typename T>
T UnitForSquares(T largest) {
  // Here even the square of a difference in the last digit is in range.
  const bool moderate = largest >= T{0x1p-20} && largest <= T{0x1p20};
  if (moderate || largest == 0 || !std::isfinite(largest)) return 1;
  return std::ldexp(T{1}, std::ilogb(largest));
}

// A mean's rounding error is in proportion to the mean, and lands in each
// deviation from it. This says whether the mean is more than `most_offset`
// standard deviations from 0, unless no element deviates.
template <typename T>
bool Cancels(T mean, T variance, double most_offset) {
  const T least_deviation = mean * static_cast<T>(1 / most_offset);
  return variance > 0 && least_deviation * least_deviation > variance;
}

// For results that are made of the deviations themselves.
inline constexpr double kMostOffsetForDeviations = 8;
// For a variance, in which that error counts only squared.
inline constexpr double kMostOffsetForVariance = 256;

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_CONDITIONING_H_
