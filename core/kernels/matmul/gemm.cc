#include "core/kernels/matmul/gemm.h"

#include <algorithm>
#include <cstdint>
#include <memory>

#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// About as long as it takes to read one element from memory.
constexpr int64_t kMultipliesPerCost = 8;

// Enough that a thread which starts late leaves the others little to wait for.
constexpr int64_t kTilesPerThread = 4;

}  // namespace

int64_t ProductCost(int64_t rows, int64_t columns, int64_t inner) {
  constexpr int64_t kCall = 64;
  const int64_t per_inner =
      rows + columns + rows * columns / kMultipliesPerCost;
  return SaturatingAdd(SaturatingMultiply(per_inner, inner),
                       rows * columns + kCall);
}

Product Gemm::At(int64_t index) const {
  Product product = first;
  auto& [a, b, c] = product;
  c.data += index * c.rows * c.columns * SizeOf(c.dtype);
  if (parts > 1) {
    const int64_t part = index / a_batch.count();
    index %= a_batch.count();
    const int64_t size = first.inner() / parts;
    const int64_t begin = part * size;
    const int64_t inner = part == parts - 1 ? first.inner() - begin : size;
    a = a.Block(0, begin, a.rows, inner);
    b = b.Block(begin, 0, inner, b.columns);
  }
  if (index > 0) {
    a.data += a_batch.PositionOf(index) * SizeOf(a.dtype);
    b.data += b_batch.PositionOf(index) * SizeOf(b.dtype);
  }
  return product;
}

absl::Status ForEachTile(const Context& context, const Gemm& gemm,
                         const Tiling& tiling,
                         absl::FunctionRef<void(const Tile&)> kernel) {
  const Product& first = gemm.first;
  const int64_t across = CeilDivide(first.columns(), tiling.columns);
  const int64_t blocks = across * CeilDivide(first.rows(), tiling.rows);
  const Work work{gemm.count() * blocks,
                  ProductCost(std::min(tiling.rows, first.rows()),
                              std::min(tiling.columns, first.columns()),
                              first.inner() / gemm.parts)};
  const int64_t share = RoundUp(tiling.scratch_bytes, Buffer::kAlignment);
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                        context.Allocate(share * context.Workers(work)));

  ABSL_RETURN_IF_ERROR(
      context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          const auto [a, b, c] = gemm.At(index / blocks);
          const int64_t row = index % blocks / across * tiling.rows;
          const int64_t column = index % across * tiling.columns;
          const int64_t rows = std::min(tiling.rows, c.rows - row);
          const int64_t columns = std::min(tiling.columns, c.columns - column);
          for (int64_t k = 0; k < a.columns; k += tiling.inner) {
            if (k > 0 && !context.CheckCancelled().ok()) return;
            const int64_t inner = std::min(tiling.inner, a.columns - k);
            kernel({.product = {a.Block(row, k, rows, inner),
                                b.Block(k, column, inner, columns),
                                c.Block(row, column, rows, columns)},
                    .inner = k,
                    .column = column,
                    .row = row,
                    .scratch = scratch->data() + worker * share});
          }
        }
      }));
  return context.CheckCancelled();
}

int64_t SharedPiece(const Context& context, int64_t extent, int64_t others,
                    int64_t least, int64_t most, int64_t multiple) {
  const int64_t threads = context.pool().threads();
  int64_t pieces = CeilDivide(extent, most);
  if (threads > 1 && others < kTilesPerThread * threads * 2) {
    pieces = std::max(pieces, CeilDivide(kTilesPerThread * threads, others));
    while (pieces * others % threads != 0) ++pieces;
    pieces = std::clamp<int64_t>(extent / least, 1, pieces);
  }
  return RoundUp(std::min(most, CeilDivide(extent, pieces)), multiple);
}

}  // namespace tensord::kernels
