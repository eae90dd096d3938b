#include "core/kernels/elementwise/random.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numeric>
#include <type_traits>
#include <utility>

#include "absl/types/span.h"
#include "core/kernels/elementwise/box_muller.h"
#include "core/kernels/elementwise/philox.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// The `index`th number of `words`, of which each takes one or two.
template <typename Bits>
Bits BitsAt(const PhiloxWords& words, int index) {
  if constexpr (std::is_same_v<Bits, uint32_t>) {
    return words[index];
  } else {
    return uint64_t{words[2 * index]} << 32 | words[2 * index + 1];
  }
}

// The `index`th number of `words` as a multiple of 2^-kBits below 1. It uses
// one word if Real is float, and two if it is double.
template <typename Real, int kBits>
Real Fraction(const PhiloxWords& words, int index) {
  constexpr Real kUnit = Real{1} / static_cast<Real>(int64_t{1} << kBits);
  if constexpr (std::is_same_v<Real, float>) {
    return static_cast<int32_t>(words[index] >> (32 - kBits)) * kUnit;
  } else {
    const auto both = BitsAt<uint64_t>(words, index);
    return static_cast<int64_t>(both >> (64 - kBits)) * kUnit;
  }
}

// T has a significand of kBits bits.
template <typename T, int kBits>
absl::Status Draw(const Context& context, Distribution distribution,
                  uint64_t seed, const Tensor& result) {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  constexpr int kRealBits = std::numeric_limits<Real>::digits;
  constexpr int64_t kTile = sizeof(PhiloxWords) / sizeof(Real);
  const int64_t count = result.count();
  T* const out = result.mutable_data<T>();
  const Work tiles = {CeilDivide(count, kTile), kRandomCost * kTile};
  return context.ParallelFor(tiles, [&](int, int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const PhiloxWords words = Philox(seed, tile, /*attempt=*/0);
      const int size = std::min(kTile, count - tile * kTile);
      T* const to = out + tile * kTile;
      if (distribution == Distribution::kUniform) {
        for (int i = 0; i < size; ++i) {
          to[i] = T(Fraction<Real, kBits>(words, i));
        }
        continue;
      }
      std::array<Real, kTile> numbers;
      for (int i = 0; i < kTile; ++i)
        numbers[i] = Fraction<Real, kRealBits>(words, i);
      BoxMuller(numbers.data(), kTile);
      for (int i = 0; i < size; ++i) to[i] = T(numbers[i]);
    }
  });
}

// Lemire's method ("Fast random integer generation in an interval"): the high
// half of bits * range is uniform once the products with the smallest few low
// halves are rejected. An element takes its first attempt that is not.
template <typename Bits>
absl::Status DrawIntegers(const Context& context, int64_t low, Bits range,
                          uint64_t seed, const Tensor& result) {
  using Product =
      std::conditional_t<std::is_same_v<Bits, uint32_t>, uint64_t, __uint128_t>;
  constexpr int64_t kTile = sizeof(PhiloxWords) / sizeof(Bits);
  const Bits least_accepted = -range % range;
  const int64_t count = result.count();
  std::byte* const out = result.mutable_data();
  const Work tiles = {CeilDivide(count, kTile), kRandomCost * kTile};
  return context.ParallelFor(tiles, [&](int, int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int size = std::min(kTile, count - tile * kTile);
      std::array<Bits, kTile> bits;
      std::array<int, kTile> pending;  // The elements that have no bits yet.
      std::iota(pending.begin(), pending.end(), 0);
      for (uint32_t attempt = 0, left = size; left > 0; ++attempt) {
        const PhiloxWords words = Philox(seed, tile, attempt);
        for (const int i :
             absl::MakeSpan(pending.data(), std::exchange(left, 0))) {
          bits[i] = BitsAt<Bits>(words, i);
          pending[left] = i;
          left += bits[i] * range < least_accepted;
        }
      }
      VisitDtype(result.dtype(), [&]<typename T>() {
        if constexpr (std::is_integral_v<T>) {
          T* const to = reinterpret_cast<T*>(out) + tile * kTile;
          for (int i = 0; i < size; ++i) {
            const uint64_t offset =
                Product{bits[i]} * range >> std::numeric_limits<Bits>::digits;
            to[i] = static_cast<T>(low + offset);
          }
        }
      });
    }
  });
}

}  // namespace

absl::StatusOr<Tensor> Random(const Context& context, Distribution distribution,
                              const TensorType& type, uint64_t seed) {
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(context, type.dtype, type.shape));
  const auto draw = type.dtype == Dtype::kF16    ? Draw<Float16, 11>
                    : type.dtype == Dtype::kBf16 ? Draw<BFloat16, 8>
                    : type.dtype == Dtype::kF32  ? Draw<float, 24>
                                                 : Draw<double, 53>;
  ABSL_RETURN_IF_ERROR(draw(context, distribution, seed, result));
  return result;
}

absl::StatusOr<Tensor> RandomIntegers(const Context& context, int64_t low,
                                      int64_t high, const TensorType& type,
                                      uint64_t seed) {
  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        Tensor::Allocate(context, type.dtype, type.shape));
  if (result.count() == 0) return result;
  // Up to here one word is so seldom rejected that it is faster than two.
  constexpr uint64_t kNarrowRange = 1 << 24;
  const uint64_t range = static_cast<uint64_t>(high) - low;
  ABSL_RETURN_IF_ERROR(
      range <= kNarrowRange
          ? DrawIntegers<uint32_t>(context, low, range, seed, result)
          : DrawIntegers<uint64_t>(context, low, range, seed, result));
  return result;
}

}  // namespace tensord::kernels
