// The two 16-bit floating-point formats. They are for storage: arithmetic
// happens in float, and rounds back to nearest even.

#ifndef TENSORD_CORE_TENSOR_HALF_H_
#define TENSORD_CORE_TENSOR_HALF_H_

#include <bit>
#include <cstdint>

namespace tensord::inline tensor {

// `value` as a float that was rounded to odd, so that rounding it again to a
// narrower format gives the same as rounding `value` once.
float RoundToOdd(double value);

struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  explicit Float16(double value) : Float16(RoundToOdd(value)) {}
  explicit operator float() const;

  uint16_t bits;
};

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool nan = (wide & 0x7fffffff) > 0x7f800000;
    bits = (nan ? wide | 0x400000 : wide + 0x7fff + ((wide >> 16) & 1)) >> 16;
  }
  explicit BFloat16(double value) : BFloat16(RoundToOdd(value)) {}
  explicit operator float() const {
    return std::bit_cast<float>(uint32_t{bits} << 16);
  }

  uint16_t bits;
};

}  // namespace tensord::inline tensor

#endif  // TENSORD_CORE_TENSOR_HALF_H_
