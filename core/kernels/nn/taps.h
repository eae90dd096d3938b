// The loops of pooling and interpolation along one axis.

#ifndef TENSORD_CORE_KERNELS_NN_TAPS_H_
#define TENSORD_CORE_KERNELS_NN_TAPS_H_

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "core/tensor/dtype.h"

namespace tensord::kernels {

// The positions along an axis that one position of the result is made from.
struct Taps {
  int64_t first = 0;
  int64_t count = 1;
  int64_t step = 1;
  // In a sum, the factor of each but the last, and that of the last.
  double weight = 1;
  double last_weight = 1;
  double divisor = 1;

  bool IsMean() const {
    return weight == 1 && last_weight == 1 && divisor == count;
  }
  double WeightOf(int64_t tap) const {
    return tap == count - 1 ? last_weight : weight;
  }
};

// Whether `x` replaces the maximum so far.
template <typename T>
bool Beats(T x, T highest) {
  return x > highest || std::isnan(x);
}

// The most adjacent elements that are worked on at a time.
inline constexpr int64_t kRun = 512;

// How a dense [outer, before, inner] becomes [outer, after, inner]. A line is
// `inner` adjacent elements.
struct TapLines {
  Dtype dtype;       // f32 or f64.
  bool maximum;      // The largest of the taps, or a NaN; else their sum.
  const Taps* taps;  // For each position after.
  int64_t before;
  int64_t after;
  int64_t inner;
};

// Writes the first `columns` elements of the result's lines from `begin` up to
// `end`. `from` is the input's first line, and `to` the result's line `begin`.
// Sums are made in f64, since a window may be long.
void CombineTaps(const TapLines& lines, const std::byte* from, int64_t begin,
                 int64_t end, int64_t columns, std::byte* to);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_TAPS_H_
