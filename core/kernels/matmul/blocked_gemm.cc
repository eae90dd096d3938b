#include "core/kernels/matmul/blocked_gemm.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <utility>

#include "core/kernels/copy/strided_copy.h"
#include "core/kernels/matmul/panels.h"
#include "core/kernels/matmul/stage.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/derived_cache.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// A packed block of b takes half of the smallest L2 cache in use.
constexpr int64_t kBlockBytes = 256 << 10;
constexpr int64_t kBlockRowBytes = 1024;
// Rows of a that are converted at a time, if they cannot be read in place.
constexpr int64_t kStagedRows = 8 * kMicroTileRows;

// A weight is worth keeping packed if it overflows the L2 cache and meets few
// rows. Above the upper size, a second copy costs more than it saves. A b with
// dense columns is never kept: that is how a search matrix lies.
constexpr int64_t kMinWeightBytes = 512 << 10;
constexpr int64_t kMaxWeightBytes = 256 << 20;

// How b is cut into blocks, and each block into panels.
struct Blocking {
  Dtype dtype;
  int64_t panel;
  int64_t columns;
  int64_t inner;

  int64_t block_bytes() const { return columns * inner * SizeOf(dtype); }
  int64_t line_bytes() const {
    return RoundUp(kPackedLines * std::max(columns, inner) * SizeOf(dtype),
                   Buffer::kAlignment);
  }

  friend bool operator==(const Blocking&, const Blocking&) = default;
};

Blocking BlockingFor(const Product& product, int64_t block_bytes) {
  const Dtype dtype = product.c.dtype;
  const int64_t size = SizeOf(dtype);
  const int64_t panel = PanelWidth(dtype);
  const int64_t columns =
      EvenPiece(product.columns(), kBlockRowBytes / size, panel);
  const int64_t most = std::min<int64_t>(block_bytes / size / columns, 1024);
  return {dtype, panel, columns, EvenPiece(product.inner(), most, 16)};
}

// The last b that was read from a buffer and, from its second use on, its
// blocks, packed in the order in which they are used. Immutable once attached.
struct PackedWeight : Derived {
  PackedWeight(const Matrix& b, const Blocking& blocking)
      : b(b), blocking(blocking) {}

  int64_t bytes() const override { return blocks ? blocks->size() : 0; }
  int64_t blocks_down() const { return CeilDivide(b.rows, blocking.inner); }
  int64_t block_count() const {
    return blocks_down() * CeilDivide(b.columns, blocking.columns);
  }
  std::byte* BlockAt(int64_t row, int64_t column) const {
    const int64_t index =
        column / blocking.columns * blocks_down() + row / blocking.inner;
    return blocks->data() + index * blocking.block_bytes();
  }

  Matrix b;
  Blocking blocking;
  std::shared_ptr<Buffer> blocks;
};

absl::Status PackBlocks(const Context& context, PackedWeight& weight) {
  const Matrix& b = weight.b;
  const Blocking& blocking = weight.blocking;
  const Work work{weight.block_count(), blocking.columns * blocking.inner};
  ABSL_ASSIGN_OR_RETURN(weight.blocks,
                        context.Allocate(work.count * blocking.block_bytes()));
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<Buffer> lines,
      context.Allocate(context.Workers(work) * blocking.line_bytes()));
  return context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t row = index % weight.blocks_down() * blocking.inner;
      const int64_t column = index / weight.blocks_down() * blocking.columns;
      PackPanels(b.Block(row, column, std::min(blocking.inner, b.rows - row),
                         std::min(blocking.columns, b.columns - column)),
                 blocking.dtype, weight.BlockAt(row, column),
                 lines->data() + worker * blocking.line_bytes());
    }
  });
}

// Null unless b is a weight that has been used before, and there is room.
std::shared_ptr<const PackedWeight> FindPacked(const Context& context,
                                               const Gemm& gemm,
                                               const Buffer& buffer) {
  const Matrix& b = gemm.first.b;
  const int64_t bytes = b.rows * b.columns * SizeOf(gemm.first.c.dtype);
  if (gemm.count() > 1 || gemm.first.rows() > kThin || !b.dense_rows() ||
      bytes < kMinWeightBytes || bytes > kMaxWeightBytes) {
    return nullptr;
  }
  // The next block is prefetched while one is in use, so two share the cache.
  const Blocking blocking = BlockingFor(gemm.first, kBlockBytes / 2);
  const DerivedCache::Key key = {typeid(PackedWeight), {0, buffer.size()}};
  DerivedCache& cache = buffer.derived();
  const auto seen =
      std::static_pointer_cast<PackedWeight>(cache.Find(buffer, key));
  const bool reused = seen && seen->b == b && seen->blocking == blocking;
  if (reused && seen->blocks) return seen;

  auto weight = std::make_shared<PackedWeight>(b, blocking);
  if (!reused) {
    cache.Drop(buffer, key);
    cache.Keep(buffer, key, std::move(weight));
    return nullptr;
  }
  const Budget& budget = context.budget();
  if (bytes > (budget.limit() - budget.used()) / 2 ||
      !PackBlocks(context, *weight).ok()) {
    return nullptr;
  }
  cache.Drop(buffer, key);
  cache.Keep(buffer, key, weight);
  return weight;
}

// A copy keeps the orientation of `a`, so that it is read along its lines.
Matrix StageEitherWay(const Matrix& a, Dtype dtype, std::byte* scratch) {
  if (std::abs(a.column_stride) <= std::abs(a.row_stride)) {
    return StageCopy(a, dtype, scratch);
  }
  return StageCopy(a.Transposed(), dtype, scratch).Transposed();
}

// Whether b is a transposed, and the results are cheaper to copy than to make.
bool WorthMirroring(const Gemm& gemm) {
  constexpr int64_t kLeastInner = 64;
  return gemm.first.b == gemm.first.a.Transposed() &&
         gemm.a_batch == gemm.b_batch && gemm.first.inner() >= kLeastInner;
}

// In each strip of `width` columns, fills the results below the square on the
// diagonal from those to its right.
absl::Status Mirror(const Context& context, const Gemm& gemm, int64_t width) {
  const int64_t side = gemm.first.rows();
  const int64_t strips = CeilDivide(side, width) - 1;
  return context.ParallelFor(
      {gemm.count() * strips, side * width},
      [&](int, int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          const int64_t column = index % strips * width;
          const int64_t row = column + width;
          const Matrix c = gemm.At(index / strips).c;
          const Matrix from =
              c.Transposed().Block(row, column, side - row, width);
          const Matrix to = c.Block(row, column, side - row, width);
          const StridedCopy copy(c.dtype, {to.rows, to.columns}, from.data,
                                 {from.row_stride, from.column_stride}, to.data,
                                 {to.row_stride, to.column_stride},
                                 /*streaming=*/false);
          copy.Run(0, copy.blocks());
        }
      });
}

}  // namespace

absl::Status BlockedGemm(const Context& context, const Gemm& gemm,
                         const Buffer& b_buffer) {
  const Product& first = gemm.first;
  const std::shared_ptr<const PackedWeight> weight =
      FindPacked(context, gemm, b_buffer);
  const Blocking blocking =
      weight ? weight->blocking : BlockingFor(first, kBlockBytes);
  const Dtype sum = blocking.dtype;
  // Each tile packs its own blocks of b, which enough rows make negligible.
  const int64_t tile_rows =
      SharedPiece(context, first.rows(),
                  gemm.count() * CeilDivide(first.columns(), blocking.columns),
                  /*least=*/96, /*most=*/2052, kMicroTileRows);
  const bool in_place = first.a.dtype == sum && first.a.dense_rows();
  const int64_t panel_bytes = weight ? 0 : blocking.block_bytes();
  const int64_t staged_bytes = in_place ? 0
                                        : std::min(kStagedRows, tile_rows) *
                                              blocking.inner * SizeOf(sum);

  context.Explain("matmul: Highway ", InstructionSet(), " panels",
                  weight ? " of a packed weight" : "");
  const Tiling tiling{tile_rows, blocking.columns, blocking.inner,
                      panel_bytes + blocking.line_bytes() + staged_bytes};
  const bool mirrored = WorthMirroring(gemm);
  ABSL_RETURN_IF_ERROR(
      ForEachTile(context, gemm, tiling, [&](const Tile& tile) {
        const auto& [a, b, c] = tile.product;
        const int64_t height =
            mirrored ? std::min(a.rows, tile.column + c.columns - tile.row)
                     : a.rows;
        if (height <= 0) return;
        std::byte* const line = tile.scratch + panel_bytes;
        std::byte* const panels =
            weight ? weight->BlockAt(tile.inner, tile.column) : tile.scratch;
        if (!weight) PackPanels(b, sum, panels, line);
        const int64_t step = in_place ? height : kStagedRows;
        for (int64_t row = 0; row < height; row += step) {
          const int64_t rows = std::min(step, height - row);
          Matrix part = a.Block(row, 0, rows, a.columns);
          if (!in_place) {
            part = StageEitherWay(part, sum, line + blocking.line_bytes());
          }
          MultiplyPanels({.a = part,
                          .panels = panels,
                          .c = c.Block(row, 0, rows, c.columns),
                          .accumulate = tile.inner > 0,
                          .streams_panels = weight != nullptr});
        }
      }));
  return mirrored ? Mirror(context, gemm, blocking.columns) : absl::OkStatus();
}

}  // namespace tensord::kernels
