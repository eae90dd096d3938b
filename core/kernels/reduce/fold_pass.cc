#include "core/kernels/reduce/fold_pass.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "core/kernels/elementwise/chain.h"
#include "core/kernels/reduce/blocks.h"
#include "core/kernels/reduce/folds.h"
#include "core/kernels/reduce/terms.h"
#include "core/kernels/simd/lookahead.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/rounding.h"

// Each block is folded into one row, and those rows are folded in turn. Within
// a block, a leaf is the rows that one call of a loop takes: a tile of narrow
// ones, a tile of the sums of groups, or kMostRuns wide ones. Leaves and blocks
// are a power of two high, so their sizes change no bits.

namespace tensord::kernels {
namespace {

// A block has about this many elements, unless that leaves threads idle.
constexpr int64_t kBlockArea = 1 << 20;

// If the blocks' results would take more than this, as for a broadcast input,
// blocks grow up to kLargestArea, and check for cancellation themselves.
constexpr int64_t kResultBytes = 8 << 20;
constexpr int64_t kLargestArea = 64 * kBlockArea;

// So many bools begin a block of a row, in the hope that they settle it.
constexpr int64_t kGlance = 64;

class Pass {
 public:
  Pass(const Context& context, const Chain& chain, const Extents& extents,
       Fold fold, const Terms& terms)
      : context_(context),
        chain_(chain),
        extents_(extents),
        terms_(terms),
        size_(SizeOf(terms.totals)),
        wide_(2 * kMostRuns * extents.inner > kTile),
        leaf_(LeafHeight()) {
    if (terms.totals == Dtype::kBool && !chain.detects())
      open_ = fold == Fold::kMin;
  }

  // Gives [outer, blocks, inner].
  absl::StatusOr<Tensor> Run() const {
    const bool glances = open_ && extents_.inner == 1;
    const bool small =
        extents_.along * extents_.inner <= (glances ? kPiece : kTile) &&
        extents_.along <= terms_.most;
    return small ? FoldSmallPlanes() : FoldBlocks();
  }

 private:
  // One thread's place in a block.
  struct Reader {
    Chain::Cursor& cursor;
    int64_t horizon;
    int64_t width;
    int64_t row_bytes;  // Of scratch.
  };

  // Room for a tile of the sums of groups.
  struct alignas(Buffer::kAlignment) SumsTile {
    std::byte bytes[(kTile + kLargestGroup) * sizeof(double)];
  };

  int64_t LeafHeight() const {
    if (wide_) return kMostRuns;
    const auto rows = std::bit_floor<uint64_t>(kTile / extents_.inner);
    return std::min<int64_t>(rows * terms_.groups.group, terms_.most);
  }

  void FoldTile(Stretch tile, int64_t planes, int64_t height,
                std::byte* totals) const {
    if (terms_.groups.loop != nullptr) {
      SumsTile sums;
      terms_.groups.loop(tile, planes * height, &sums);
      return terms_.loops.rows({&sums}, planes, height / terms_.groups.group,
                               totals);
    }
    if (extents_.inner == 1)
      return terms_.loops.rows(tile, planes, height, totals);
    terms_.loops.columns(tile, planes, height, extents_.inner, totals);
  }

  // Whether no further element can change these totals.
  bool Settled(const std::byte* totals, int64_t count) const {
    return open_ && std::memchr(totals, int{*open_}, count) == nullptr;
  }

  // Planes that share tiles.
  absl::StatusOr<Tensor> FoldSmallPlanes() const {
    const int64_t area = extents_.along * extents_.inner;
    ABSL_ASSIGN_OR_RETURN(
        Tensor result, Tensor::Allocate(context_, terms_.totals,
                                        {extents_.outer, 1, extents_.inner}));
    std::byte* const out = result.mutable_data();
    ABSL_RETURN_IF_ERROR(chain_.ParallelFor(
        context_, {extents_.outer, area * chain_.cost()}, 0,
        [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          for (int64_t plane = first; plane < last; plane += kTile / area) {
            const int64_t planes = std::min(kTile / area, last - plane);
            FoldTile(cursor.Peek(plane * area, planes * area, last * area),
                     planes, extents_.along,
                     out + plane * extents_.inner * size_);
          }
        }));
    return result;
  }

  Blocks ChooseBlocks() const {
    const int64_t width = std::min(extents_.inner, kWidestBlock);
    const auto blocks = [&](int64_t height) {
      return Blocks(extents_, std::min(height, terms_.most), width);
    };
    int64_t height = std::bit_floor<uint64_t>(kBlockArea / width);
    while (2 * height * width <= kLargestArea &&
           CountOf(blocks(height).result_shape()) > kResultBytes / size_) {
      height *= 2;
    }
    const int workers = context_.Workers(
        {extents_.outer * extents_.along * extents_.inner, chain_.cost()});
    while (workers > 1 && height > 4 * leaf_ &&
           blocks(height).count() < 8 * workers)
      height /= 2;
    return blocks(height);
  }

  // kMostRuns for each level above the leaves, and as many for a leaf.
  int64_t ScratchRows(int64_t height) const {
    int64_t rows = kMostRuns;
    for (int64_t part = leaf_; part < height; part *= kMostRuns)
      rows += kMostRuns;
    return rows;
  }

  absl::StatusOr<Tensor> FoldBlocks() const {
    const Blocks blocks = ChooseBlocks();
    ABSL_ASSIGN_OR_RETURN(
        Tensor result,
        Tensor::Allocate(context_, terms_.totals, blocks.result_shape()));
    std::byte* const out = result.mutable_data();
    const int64_t row_bytes =
        RoundUp(blocks.width() * size_, Buffer::kAlignment);
    ABSL_RETURN_IF_ERROR(chain_.ParallelFor(
        context_,
        {blocks.count(), blocks.height() * blocks.width() * chain_.cost()},
        ScratchRows(blocks.height()) * row_bytes,
        [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          const int64_t horizon = blocks.Horizon(last);
          for (int64_t index = first; index < last; ++index) {
            const Block block = blocks[index];
            std::byte* const totals = out + block.result * size_;
            if (SettlesAtAGlance(cursor, block, totals)) continue;
            FoldDown({cursor, horizon, block.width, row_bytes}, block.begin,
                     block.height, totals, cursor.spare());
          }
        }));
    return result;
  }

  bool SettlesAtAGlance(Chain::Cursor& cursor, const Block& block,
                        std::byte* total) const {
    if (!open_ || extents_.inner > 1) return false;
    const int64_t count = std::min(kGlance, block.height);
    FoldTile(cursor.Peek(block.begin, count, 0), 1, count, total);
    return Settled(total, 1);
  }

  // Folds `height` rows, the first of which starts at `begin`.
  void FoldDown(const Reader& reader, int64_t begin, int64_t height,
                std::byte* totals, std::byte* scratch) const {
    if (height <= leaf_) {
      if (wide_) return FoldWideLeaf(reader, begin, height, totals, scratch);
      if (terms_.groups.loop != nullptr)
        return FoldGroupedLeaf(reader, begin, height, totals);
      return FoldTile(
          reader.cursor.Peek(begin, height * reader.width, reader.horizon), 1,
          height, totals);
    }
    int64_t part = leaf_;
    while (part * kMostRuns < height) part *= kMostRuns;
    Stretch runs[kMostRuns];
    int count = 0;
    for (int64_t row = 0; row < height; row += part) {
      std::byte* const run = scratch + count * reader.row_bytes;
      FoldDown(reader, begin + row * extents_.inner,
               std::min(part, height - row), run,
               scratch + kMostRuns * reader.row_bytes);
      runs[count++] = {run};
      if (Settled(run, reader.width)) break;
      if (part * reader.width > kBlockArea / kMostRuns &&
          !context_.CheckCancelled().ok())
        break;
    }
    terms_.loops.combine(runs, count, reader.width, totals);
  }

  void FoldGroupedLeaf(const Reader& reader, int64_t begin, int64_t length,
                       std::byte* total) const {
    const GroupSums& groups = terms_.groups;
    SumsTile sums;
    for (int64_t at = 0; at < length; at += kTile) {
      const int64_t count = std::min(kTile, length - at);
      groups.loop(reader.cursor.Peek(begin + at, count, reader.horizon), count,
                  sums.bytes + at / groups.group * size_);
    }
    terms_.loops.rows({&sums}, 1, CeilDivide(length, groups.group), total);
  }

  void FoldWideLeaf(const Reader& reader, int64_t begin, int64_t height,
                    std::byte* totals, std::byte* scratch) const {
    const int64_t run_bytes = std::min(reader.row_bytes, kTile * size_);
    for (int64_t at = 0; at < reader.width; at += kTile) {
      const int64_t count = std::min(kTile, reader.width - at);
      Stretch runs[kMostRuns];
      for (int64_t row = 0; row < height; ++row) {
        runs[row] =
            reader.cursor.Hold(begin + row * extents_.inner + at, count,
                               reader.horizon, scratch + row * run_bytes);
      }
      // Rows that are far apart are separate streams already.
      if (reader.width * size_ >= kLookaheadChunk / 4) runs[0].cold = false;
      terms_.loops.combine(runs, height, count, totals + at * size_);
    }
  }

  const Context& context_;
  const Chain& chain_;
  const Extents& extents_;
  const Terms& terms_;
  const int64_t size_;  // Of a total.
  const bool wide_;
  const int64_t leaf_;  // Its height.
  // The bool that leaves a total open, if the other one settles it.
  std::optional<bool> open_;
};

}  // namespace

absl::StatusOr<Tensor> FoldPass(const Context& context, Fold fold,
                                const Expression& input,
                                const Extents& extents) {
  const Terms terms = TermsOf(fold, input, extents);
  if (terms.loops.rows == nullptr) {
    return Error(Reason::kDtypeUnsupported, "it is not defined for ",
                 input.dtype());
  }
  ABSL_ASSIGN_OR_RETURN(const Chain chain,
                        Chain::Compile(context, terms.elements, extents.order));
  if (context.explaining() && terms.elements.node() != nullptr) {
    context.Explain("reduce: ", InstructionSet(), " tiles of ", chain.Text());
  }
  ABSL_ASSIGN_OR_RETURN(Tensor totals,
                        Pass(context, chain, extents, fold, terms).Run());
  const Shape shape = totals.shape();
  Expression widened = Cast(std::move(totals), input.dtype());
  ABSL_ASSIGN_OR_RETURN(
      totals, shape[1] == 1 ? Evaluate(context, std::move(widened))
                            : FoldPass(context, fold, widened,
                                       Extents(shape, AllAxes(3), {1})));
  return extents.WithAxes(totals);
}

}  // namespace tensord::kernels
