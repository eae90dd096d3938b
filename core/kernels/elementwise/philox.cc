// Plain loops, which the compiler vectorises once for each target.

#include "core/kernels/elementwise/philox.h"

#include <array>
#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/philox.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

PhiloxWords PhiloxTile(uint64_t seed, uint64_t tile, uint32_t attempt) {
  // One array per word of the state, so that each round vectorises.
  std::array<uint32_t, kPhiloxCounters> a, b, c, d{};
  c.fill(attempt);
  for (int i = 0; i < kPhiloxCounters; ++i) {
    const uint64_t counter = tile * kPhiloxCounters + i;
    a[i] = counter;
    b[i] = counter >> 32;
  }
  uint32_t key_low = seed;
  uint32_t key_high = seed >> 32;
  for (int round = 0; round < 10; ++round) {
    for (int i = 0; i < kPhiloxCounters; ++i) {
      const uint64_t first = uint64_t{0xd2511f53} * a[i];
      const uint64_t second = uint64_t{0xcd9e8d57} * c[i];
      a[i] = (second >> 32) ^ b[i] ^ key_low;
      b[i] = second;
      c[i] = (first >> 32) ^ d[i] ^ key_high;
      d[i] = first;
    }
    key_low += 0x9e3779b9;
    key_high += 0xbb67ae85;
  }
  PhiloxWords words;
  for (int i = 0; i < kPhiloxCounters; ++i) {
    words[4 * i] = a[i];
    words[4 * i + 1] = b[i];
    words[4 * i + 2] = c[i];
    words[4 * i + 3] = d[i];
  }
  return words;
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(PhiloxTile);

PhiloxWords Philox(uint64_t seed, uint64_t tile, uint32_t attempt) {
  return HWY_DYNAMIC_DISPATCH(PhiloxTile)(seed, tile, attempt);
}

}  // namespace tensord::kernels
#endif
