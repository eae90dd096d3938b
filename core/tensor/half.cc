#include "core/tensor/half.h"

#include <cmath>

namespace tensord::inline tensor {

float RoundToOdd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  auto bits = std::bit_cast<uint32_t>(nearest);
  if (std::fabs(nearest) > std::fabs(value)) --bits;
  return std::bit_cast<float>(bits | 1);
}

Float16::Float16(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = wide & 0x7fffffff;
  uint32_t narrow;
  if (std::isnan(value)) {
    narrow = 0x7e00 | ((magnitude >> 13) & 0x3ff);
  } else if (std::fabs(value) >= 65520.0F) {
    narrow = 0x7c00;
  } else if (std::fabs(value) < 0x1p-14F) {
    // The last bit of 0.5 is worth 2^-24, as is a subnormal's, so the sum
    // rounds.
    narrow = std::bit_cast<uint32_t>(std::fabs(value) + 0.5F) & 0x7ff;
  } else {
    constexpr uint32_t kBiasDifference = (127 - 15) << 23;
    narrow =
        (magnitude - kBiasDifference + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  }
  bits = narrow | ((wide >> 16) & 0x8000);
}

Float16::operator float() const {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t shifted = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00) == 0x7c00) {
    return std::bit_cast<float>(sign | 0x7f800000 | shifted);
  }
  // Scaling corrects the exponent's bias, and normalises a subnormal.
  return std::bit_cast<float>(sign | shifted) * 0x1p112F;
}

}  // namespace tensord::inline tensor
