// ArgReduce, of reduce.h. Each block finds its own extreme and position, and a
// second search picks the first of the best blocks.

#include <algorithm>
#include <bit>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/elementwise/chain.h"
#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/reduce/blocks.h"
#include "core/kernels/reduce/contests.h"
#include "core/kernels/reduce/extents.h"
#include "core/kernels/reduce/folds.h"
#include "core/kernels/reduce/reduce.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

constexpr int64_t kTilesPerBlock = 64;

// Of each block.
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
        extremes_(FoldLoopsFor(fold, chain.dtype()).rows),
        loops_(ContestLoopsFor(fold, chain.dtype())),
        size_(SizeOf(chain.dtype())),
        // Narrow rows play several to a round, so as to fill vectors.
        round_(std::bit_floor<uint64_t>(std::clamp<int64_t>(
            std::min(kPiece / extents.inner, extents.along / 32), 1, 64))),
        blocks_(
            extents,
            extents.inner == 1 ? kTilesPerBlock * kTile : kMostRounds * round_,
            kWidestBlock) {}

  absl::StatusOr<Winners> Run() {
    if (extremes_ == nullptr) {
      return Error(Reason::kDtypeUnsupported, chain_.dtype(), " has no order");
    }
    const Shape shape = blocks_.result_shape();
    ABSL_ASSIGN_OR_RETURN(const Tensor values,
                          Tensor::Allocate(context_, chain_.dtype(), shape));
    ABSL_ASSIGN_OR_RETURN(const Tensor positions,
                          Tensor::Allocate(context_, Dtype::kI64, shape));
    values_ = values.mutable_data();
    positions_ = positions.mutable_data<int64_t>();
    const bool rows = extents_.inner == 1;
    ABSL_RETURN_IF_ERROR(chain_.ParallelFor(
        context_,
        {blocks_.count(), blocks_.height() * blocks_.width() * chain_.cost()},
        (rows ? kTilesPerBlock : 2 * round_ * blocks_.width()) * size_,
        [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          if (rows && extents_.along <= kTile)
            return SearchShortRows(cursor, first, last);
          const int64_t horizon = blocks_.Horizon(last);
          for (int64_t index = first; index < last; ++index) {
            rows ? SearchRow(cursor, blocks_[index], horizon)
                 : SearchColumns(cursor, blocks_[index], horizon);
          }
        }));
    return Winners{extents_.WithAxes(values), extents_.WithAxes(positions)};
  }

 private:
  void SearchShortRows(Chain::Cursor& cursor, int64_t first,
                       int64_t last) const {
    const int64_t length = extents_.along;
    for (int64_t row = first; row < last; row += kTile / length) {
      const int64_t rows = std::min(kTile / length, last - row);
      const Stretch tile =
          cursor.Peek(row * length, rows * length, last * length);
      extremes_(tile, rows, length, values_ + row * size_);
      loops_.locate(tile.data, rows, length, values_ + row * size_,
                    positions_ + row);
    }
  }

  // Finds the extreme of each tile, and reads the first best tile again.
  void SearchRow(Chain::Cursor& cursor, const Block& block,
                 int64_t horizon) const {
    const auto length = [&](int64_t tile) {
      return std::min(kTile, block.height - tile * kTile);
    };
    const auto read = [&](int64_t tile) {
      return cursor.Peek(block.begin + tile * kTile, length(tile), horizon);
    };
    const int64_t tiles = CeilDivide(block.height, kTile);
    for (int64_t tile = 0; tile < tiles; ++tile)
      extremes_(read(tile), 1, length(tile), cursor.spare() + tile * size_);
    std::byte* const extreme = values_ + block.result * size_;
    extremes_({cursor.spare()}, 1, tiles, extreme);
    int64_t tile;
    int64_t within;
    loops_.locate(cursor.spare(), 1, tiles, extreme, &tile);
    loops_.locate(read(tile).data, 1, length(tile), extreme, &within);
    positions_[block.result] = block.row + tile * kTile + within;
  }

  void SearchColumns(Chain::Cursor& cursor, const Block& block,
                     int64_t horizon) const {
    const int64_t height = std::min(round_, block.height);
    const int64_t width = height * block.width;  // Of a round.
    std::byte* const best = cursor.spare();
    std::byte* const won = best + width * size_;
    const int64_t step = height * extents_.inner;
    const int64_t whole = block.height / height;
    // Plays the first `length` elements of each of some rounds. Several must be
    // adjacent, and fit a tile.
    const auto play = [&](int64_t round, int64_t rounds, int64_t length) {
      for (int64_t at = 0; at < length; at += kTile) {
        const int64_t count = std::min(kTile, length - at);
        loops_.play(cursor.Read(block.begin + round * step + at, rounds * count,
                                horizon),
                    rounds, count, round, best + at * size_, won + at * size_);
      }
    };
    const int64_t together = std::max<int64_t>(kTile / step, 1);
    for (int64_t round = 0; round < whole; round += together)
      play(round, std::min(together, whole - round), width);
    play(whole, 1, block.height % height * block.width);
    loops_.decide(best, won, height, block.width, block.row,
                  values_ + block.result * size_, positions_ + block.result);
  }

  const Context& context_;
  const Chain& chain_;
  const Extents& extents_;
  const decltype(FoldLoops::rows) extremes_;
  const ContestLoops loops_;
  const int64_t size_;
  const int64_t round_;  // Its rows.
  const Blocks blocks_;
  std::byte* values_ = nullptr;
  int64_t* positions_ = nullptr;
};

// The last few of `axes`, which ascend, that also follow each other in
// `reading`.
Axes AdjacentTail(const Axes& reading, const Axes& axes) {
  if (axes.empty()) return {};
  auto first = axes.end() - 1;
  for (auto read = std::ranges::find(reading, *first);
       first != axes.begin() && read != reading.begin() &&
       read[-1] == first[-1];
       --read) {
    --first;
  }
  return {first, axes.end()};
}

// `blocks` has the row-major position over `axes` of each result's best block,
// which this turns into that of its best element. Blocks lie along the last of
// `axes`, and together hold `along` elements.
absl::Status ResolveBlocks(const Context& context, const Tensor& positions,
                           const Axes& axes, int64_t along,
                           const Tensor& blocks) {
  const Layout kept = {blocks.shape(), positions.strides()};
  const Layout folded = positions.layout().Permuted(axes);
  const int64_t down = folded.shape.back();
  int64_t* const chosen = blocks.mutable_data<int64_t>();
  const int64_t* const within = positions.data<int64_t>();
  return context.ParallelFor(
      {blocks.count(), 32}, [&](int, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          chosen[i] = chosen[i] / down * along +
                      within[kept.PositionOf(i) + folded.PositionOf(chosen[i])];
        }
      });
}

}  // namespace

absl::StatusOr<Tensor> ArgReduce(const Context& context, Fold fold,
                                 Expression input, absl::Span<const int> axes) {
  ABSL_RETURN_IF_ERROR(input.status());
  const Shape shape = ReducedShape(input.shape(), axes, /*keepdims=*/true);
  if (CountOf(shape) == 0) return Tensor::Allocate(context, Dtype::kI64, shape);
  Axes searched = WithoutUnitAxes(input.shape(), axes);
  std::ranges::sort(searched);
  const Axes reading = ReadingOrder(input);
  const Extents extents(
      input.shape(), reading,
      AdjacentTail(WithoutUnitAxes(input.shape(), reading), searched));
  const Dtype dtype = ComputeDtype(input.dtype());
  ABSL_ASSIGN_OR_RETURN(
      const Chain chain,
      Chain::Compile(context, Cast(std::move(input), dtype), extents.order));
  ABSL_ASSIGN_OR_RETURN(Winners winners,
                        Search(context, chain, extents, fold).Run());
  if (winners.positions.shape() == shape)
    return Contiguous(context, std::move(winners.positions));

  ABSL_ASSIGN_OR_RETURN(Tensor result,
                        ArgReduce(context, fold, winners.values, searched));
  ABSL_RETURN_IF_ERROR(ResolveBlocks(context, winners.positions, searched,
                                     extents.along, result));
  return result;
}

}  // namespace tensord::kernels
