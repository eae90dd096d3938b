// How a pass over [outer, along, inner] is cut into items of parallel work.

#ifndef TENSORD_CORE_KERNELS_REDUCE_BLOCKS_H_
#define TENSORD_CORE_KERNELS_REDUCE_BLOCKS_H_

#include <algorithm>
#include <cstdint>

#include "core/kernels/elementwise/chain.h"
#include "core/kernels/reduce/extents.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {

// The widest block. Its rows are long enough for the prefetchers, and a few of
// them stay in the L2 cache.
inline constexpr int64_t kWidestBlock = 4 * kTile;

// A rectangle of one plane.
struct Block {
  int64_t begin;  // The number of its first element in the chain.
  int64_t row;    // Of that element, within the plane.
  int64_t height;
  int64_t width;
  // The position of its first result in [outer, Blocks::down(), inner].
  int64_t result;
};

class Blocks {
 public:
  // The blocks at a plane's lower and right edges may be smaller.
  Blocks(const Extents& extents, int64_t height, int64_t width)
      : outer_(extents.outer),
        along_(extents.along),
        inner_(extents.inner),
        height_(std::min(height, along_)),
        width_(std::min(width, inner_)),
        down_(CeilDivide(along_, height_)),
        across_(CeilDivide(inner_, width_)) {}

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }
  int64_t down() const { return down_; }
  int64_t count() const { return outer_ * down_ * across_; }
  Shape result_shape() const { return {outer_, down_, inner_}; }

  Block operator[](int64_t index) const {
    const int64_t band = index / across_;
    const int64_t column = index % across_ * width_;
    const int64_t row = band % down_ * height_;
    return {.begin = (band / down_ * along_ + row) * inner_ + column,
            .row = row,
            .height = std::min(height_, along_ - row),
            .width = std::min(width_, inner_ - column),
            .result = band * inner_ + column};
  }

  // How far a cursor may fetch ahead in a run of blocks that stops before block
  // `last`. Not at all, if their rows are not adjacent.
  int64_t Horizon(int64_t last) const {
    return across_ == 1 ? (*this)[last].begin : 0;
  }

 private:
  int64_t outer_;
  int64_t along_;
  int64_t inner_;
  int64_t height_;
  int64_t width_;
  int64_t down_;
  int64_t across_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_REDUCE_BLOCKS_H_
