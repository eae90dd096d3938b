#include "core/kernels/matmul/blocked_gemm.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "core/kernels/matmul/panels.h"
#include "core/kernels/matmul/stage.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// A packed block of b takes half of the smallest L2 cache in use.
constexpr int64_t kBlockBytes = 256 << 10;
constexpr int64_t kBlockRowBytes = 1024;
// Rows of a that are converted at a time, if they cannot be read in place.
constexpr int64_t kStagedRows = 8 * kMicroTileRows;

// A copy keeps the orientation of `a`, so that it is read along its lines.
Matrix StageEitherWay(const Matrix& a, Dtype dtype, std::byte* scratch) {
  if (std::abs(a.column_stride) <= std::abs(a.row_stride)) {
    return StageCopy(a, dtype, scratch);
  }
  return StageCopy(a.Transposed(), dtype, scratch).Transposed();
}

}  // namespace

absl::Status BlockedGemm(const Context& context, const Gemm& gemm) {
  const Product& first = gemm.first;
  const Dtype sum = first.c.dtype;
  const int64_t size = SizeOf(sum);
  const int64_t columns =
      EvenPiece(first.columns(), kBlockRowBytes / size, PanelWidth(sum));
  const int64_t inner = EvenPiece(
      first.inner(), std::min<int64_t>(kBlockBytes / size / columns, 1024), 16);
  // Each tile packs its own blocks of b, which enough rows make negligible.
  const int64_t rows =
      SharedPiece(context, first.rows(),
                  gemm.count() * CeilDivide(first.columns(), columns),
                  /*least=*/96, /*most=*/2052, kMicroTileRows);
  const bool in_place = first.a.dtype == sum && first.a.dense_rows();
  const int64_t panel_bytes = PackedBytes(inner, columns, sum);
  const int64_t line_bytes = PackingScratchBytes(inner, columns, sum);
  const int64_t staged_bytes =
      in_place ? 0 : std::min(kStagedRows, rows) * inner * size;

  context.Explain("matmul: Highway ", InstructionSet(), " panels");
  const Tiling tiling{rows, columns, inner,
                      panel_bytes + line_bytes + staged_bytes};
  return ForEachTile(context, gemm, tiling, [&](const Tile& tile) {
    const auto& [a, b, c] = tile.product;
    std::byte* const lines = tile.scratch + panel_bytes;
    PackPanels(b, sum, tile.scratch, lines);
    const int64_t step = in_place ? a.rows : kStagedRows;
    for (int64_t row = 0; row < a.rows; row += step) {
      Matrix part = a.Block(row, 0, std::min(step, a.rows - row), a.columns);
      if (!in_place) part = StageEitherWay(part, sum, lines + line_bytes);
      MultiplyPanels({.a = part,
                      .panels = tile.scratch,
                      .c = c.Block(row, 0, part.rows, c.columns),
                      .accumulate = tile.inner > 0});
    }
  });
}

}  // namespace tensord::kernels
