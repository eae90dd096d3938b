// The rules of a cast, for one element.

#ifndef TENSORD_CORE_TENSOR_CONVERT_H_
#define TENSORD_CORE_TENSOR_CONVERT_H_

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/tensor/dtype.h"

namespace tensord::inline tensor {

// Integers wrap. Floats truncate and saturate into integers, and NaN gives 0.
// Floats round once, to nearest even. A complex number loses its imaginary
// part. Whatever is not zero is true.
template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return Convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != From{};
  } else if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return To(value);
  } else if constexpr (kIsComplex<From>) {
    return Convert<To>(value.real());
  } else if constexpr (kIsComplex<To>) {
    return To(Convert<typename To::value_type>(value));
  } else if constexpr (kIsHalf<To> && std::is_floating_point_v<From>) {
    return To(value);
  } else if constexpr (kIsHalf<To> && sizeof(From) < 8) {
    return To(static_cast<double>(value));
  } else if constexpr (kIsHalf<To>) {
    // Round to odd at 2^11, so that the double is exact and one rounding
    // remains.
    const From low = value & 0x7ff;
    const bool wide = std::fabs(static_cast<double>(value)) >= 0x1p53;
    return To(static_cast<double>(wide && low ? (value - low) | 0x800 : value));
  } else if constexpr (std::is_floating_point_v<From> &&
                       std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return static_cast<To>(value);
  } else {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8_t is a number here.
    return static_cast<To>(value);
  }
}

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_CONVERT_H_
