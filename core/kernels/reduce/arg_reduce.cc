// ArgReduce, of reduce.h. Each block finds its own extreme and position, and a
// second round picks the first of the best blocks.

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/kernels/elementwise/chain.h"
#include "core/kernels/reduce/extents.h"
#include "core/kernels/reduce/folds.h"
#include "core/kernels/reduce/reduce.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// Both have the shape [outer, blocks, inner].
struct Winners {
  Tensor values;
  Tensor positions;
};

class Search {
 public:
  Search(const Context& context, const Chain& chain, const Extents& extents,
         Fold fold)
      : context_(context),
        chain_(chain),
        extents_(extents),
        loops_(FoldLoopsFor(fold, chain.dtype())),
        size_(SizeOf(chain.dtype())),
        width_(std::min(extents.inner, kTile)),
        height_(std::min(extents.along,
                         (extents.inner == 1 ? 64 : 1024) * (kTile / width_))),
        blocks_(CeilDivide(extents.along, height_)) {}

  absl::StatusOr<Winners> Run() {
    if (loops_.find == nullptr) {
      return Error(Reason::kDtypeUnsupported, chain_.dtype(), " has no order");
    }
    const Shape shape = {extents_.outer, blocks_, extents_.inner};
    Winners winners;
    ABSL_ASSIGN_OR_RETURN(winners.values,
                          Tensor::Allocate(context_, chain_.dtype(), shape));
    ABSL_ASSIGN_OR_RETURN(winners.positions,
                          Tensor::Allocate(context_, Dtype::kI64, shape));
    values_ = winners.values.mutable_data();
    positions_ = winners.positions.mutable_data<int64_t>();
    const int64_t strips = CeilDivide(extents_.inner, width_);
    ABSL_RETURN_IF_ERROR(chain_.ParallelFor(
        context_,
        {extents_.outer * blocks_ * strips, height_ * width_ * chain_.cost()},
        0, [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          if (extents_.inner == 1) return SearchRows(cursor, first, last);
          for (int64_t item = first; item < last; ++item) {
            SearchColumns(cursor, item / strips, item % strips * width_);
          }
        }));
    return winners;
  }

 private:
  // The number of a block's first row, counting through all of the outer axis.
  int64_t TopOf(int64_t block) const {
    return block / blocks_ * extents_.along + block % blocks_ * height_;
  }

  void SearchRows(Chain::Cursor& cursor, int64_t first, int64_t last) const {
    const int64_t horizon = TopOf(last);
    const int64_t length = extents_.along;
    if (length <= kTile) {
      for (int64_t row = first; row < last;) {
        const int64_t end = std::min(row + kTile / length, last);
        const std::byte* tile =
            cursor.Read(row * length, (end - row) * length, horizon);
        for (; row < end; ++row, tile += length * size_) {
          positions_[row] =
              loops_.find(tile, length, true, values_ + row * size_);
        }
      }
      return;
    }
    for (int64_t block = first; block < last; ++block) {
      const int64_t begin = TopOf(block);
      const int64_t end = TopOf(block + 1);
      for (int64_t at = begin; at < end; at += kTile) {
        const int64_t count = std::min(kTile, end - at);
        const int64_t found =
            loops_.find(cursor.Read(at, count, horizon), count, at == begin,
                        values_ + block * size_);
        if (found >= 0) positions_[block] = at % length + found;
      }
    }
  }

  void SearchColumns(Chain::Cursor& cursor, int64_t block,
                     int64_t column) const {
    const int64_t inner = extents_.inner;
    const int64_t width = std::min(width_, inner - column);
    std::byte* const best = values_ + (block * inner + column) * size_;
    int64_t* const positions = positions_ + block * inner + column;
    const int64_t top = TopOf(block);
    const int64_t bottom = TopOf(block + 1);
    int64_t position = top % extents_.along;
    for (int64_t row = top; row < bottom;) {
      const int64_t end = std::min(row + kTile / width_, bottom);
      const int64_t begin = row * inner + column;
      const std::byte* tile =
          cursor.Read(begin, (end - row) * width,
                      width == inner ? bottom * inner : begin + width);
      for (; row < end; ++row, ++position, tile += width * size_) {
        if (row == top) {
          std::memcpy(best, tile, width * size_);
          std::fill_n(positions, width, position);
        } else {
          loops_.challenge(tile, width, position, best, positions);
        }
      }
    }
  }

  const Context& context_;
  const Chain& chain_;
  const Extents& extents_;
  const FoldLoops loops_;
  const int64_t size_;
  const int64_t width_;  // The columns and the rows of a block.
  const int64_t height_;
  const int64_t blocks_;
  std::byte* values_ = nullptr;
  int64_t* positions_ = nullptr;
};

}  // namespace

absl::StatusOr<Tensor> ArgReduce(const Context& context, Fold fold,
                                 Expression input, absl::Span<const int> axes) {
  ABSL_RETURN_IF_ERROR(input.status());
  const Shape shape = ReducedShape(input.shape(), axes, /*keepdims=*/true);
  if (CountOf(shape) == 0) return Tensor::Allocate(context, Dtype::kI64, shape);
  const Extents extents(input.shape(), axes);
  const Dtype dtype = ComputeDtype(input.dtype());
  ABSL_ASSIGN_OR_RETURN(
      const Chain chain,
      Chain::Compile(context, Cast(std::move(input), dtype), extents.order));
  ABSL_ASSIGN_OR_RETURN(const Winners winners,
                        Search(context, chain, extents, fold).Run());
  const int64_t blocks = winners.values.shape()[1];
  if (blocks == 1) return winners.positions.View(Layout::RowMajor(shape));

  ABSL_ASSIGN_OR_RETURN(const Tensor result,
                        ArgReduce(context, fold, winners.values, {1}));
  auto* const chosen = result.mutable_data<int64_t>();
  const auto* const positions = winners.positions.data<int64_t>();
  const int64_t count = result.count();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t block = i / extents.inner * blocks + chosen[i];
    chosen[i] = positions[block * extents.inner + i % extents.inner];
  }
  return result.View(Layout::RowMajor(shape));
}

}  // namespace tensord::kernels
