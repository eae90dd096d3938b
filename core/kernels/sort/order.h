// The order that sorting and searching use, as integer keys. Every NaN is above
// every number and level with other NaNs, and -0.0 is level with 0.0.

#ifndef TENSORD_CORE_KERNELS_SORT_ORDER_H_
#define TENSORD_CORE_KERNELS_SORT_ORDER_H_

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/tensor/dtype.h"

namespace tensord::kernels {

// Which parts are NaN, then the real part, then the imaginary one, as in NumPy.
using ComplexKey = std::array<int64_t, 3>;

// Signed, because that is what AVX2 can compare.
template <typename T>
using KeyOf =
    std::conditional_t<kIsComplex<T>, ComplexKey,
                       std::conditional_t<sizeof(T) == 8, int64_t, int32_t>>;

// The bits of the real floating-point type T, read as a signed integer.
template <typename T>
struct FloatBits {
  using Signed = std::conditional_t<kIsHalf<T>, int16_t, KeyOf<T>>;
  static constexpr Signed kSign = std::numeric_limits<Signed>::min();
  static constexpr Signed kMagnitude = std::numeric_limits<Signed>::max();
  static constexpr Signed kInfinity = [] {
    if constexpr (kIsHalf<T>) {
      return std::is_same_v<T, Float16> ? 0x7c00 : 0x7f80;
    } else {
      return std::bit_cast<Signed>(std::numeric_limits<T>::infinity());
    }
  }();
};

template <typename T>
KeyOf<T> OrderKey(T value) {
  using Key = KeyOf<T>;
  if constexpr (kIsComplex<T>) {
    return {2 * std::isnan(value.real()) + std::isnan(value.imag()),
            OrderKey(value.real()), OrderKey(value.imag())};
  } else if constexpr (IsFloat(kDtypeOf<T>)) {
    using Bits = FloatBits<T>;
    const Key bits = std::bit_cast<typename Bits::Signed>(value);
    const Key magnitude = bits & Bits::kMagnitude;
    if (magnitude > Bits::kInfinity) return Bits::kMagnitude;
    return bits < 0 ? -magnitude : magnitude;
  } else if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(Key)) {
    return static_cast<Key>(value) ^ std::numeric_limits<Key>::min();
  } else {
    return value;  // NOLINT(bugprone-signed-char-misuse): it is a number here.
  }
}

// A real number that has the key: the only one, except for zeros and NaNs.
template <typename T>
T FromOrderKey(KeyOf<T> key) {
  if constexpr (IsFloat(kDtypeOf<T>)) {
    using Bits = FloatBits<T>;
    return std::bit_cast<T>(
        static_cast<Bits::Signed>(key < 0 ? -key | Bits::kSign : key));
  } else if constexpr (std::is_unsigned_v<T> && sizeof(T) == sizeof(key)) {
    return key ^ std::numeric_limits<KeyOf<T>>::min();
  } else {
    return static_cast<T>(key);
  }
}

template <typename T>
bool IsNan(T value) {
  if constexpr (kIsComplex<T>) {
    return OrderKey(value)[0] != 0;
  } else if constexpr (IsFloat(kDtypeOf<T>)) {
    return OrderKey(value) == FloatBits<T>::kMagnitude;
  } else {
    return false;
  }
}

enum class Direction { kAscending, kDescending };

// A key whose ascending order is the `direction` of `key`. Its own inverse.
template <typename Key>
Key Directed(Key key, Direction direction) {
  const int flip = direction == Direction::kDescending ? -1 : 0;
  if constexpr (std::is_same_v<Key, ComplexKey>) {
    return {key[0] ^ flip, key[1] ^ flip, key[2] ^ flip};
  } else {
    return key ^ flip;
  }
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SORT_ORDER_H_
