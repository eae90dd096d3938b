// The quick way to read most numbers.

#ifndef TENSORD_CLIENT_CLI_FILES_PARSE_COMMON_H_
#define TENSORD_CLIENT_CLI_FILES_PARSE_COMMON_H_

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "fast_float/fast_float.h"

namespace tensord::cli {

// One comparison, so that a loop over it needs no branch.
inline bool IsDigit(char c) { return static_cast<uint8_t>(c - '0') < 10; }

// Reads the number at `at` into `element`, and returns where it ends; or null
// if there is none, or it needs a closer look.
template <typename T>
const char* ParseCommon(const char* at, const char* end, char* element) {
  T value = 0;
  const auto result = fast_float::from_chars(at, end, value);
  std::memcpy(element, &value, sizeof(T));
  if (result.ec != std::errc()) return nullptr;
  if constexpr (std::is_floating_point_v<T>) {
    // From this size on, a float may have rounded an integer.
    constexpr T kExact = uint64_t{1} << std::numeric_limits<T>::digits;
    if (!(std::abs(value) < kExact)) return nullptr;
  }
  return result.ptr;
}

}  // namespace tensord::cli

#endif  // TENSORD_CLIENT_CLI_FILES_PARSE_COMMON_H_
