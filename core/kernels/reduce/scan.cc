#include "core/kernels/reduce/scan.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/memory_order.h"
#include "core/kernels/copy/move.h"
#include "core/kernels/elementwise/casts.h"
#include "core/kernels/elementwise/chain.h"
#include "core/kernels/elementwise/expression_layout.h"
#include "core/kernels/reduce/blocks.h"
#include "core/kernels/reduce/extents.h"
#include "core/kernels/reduce/scan_loops.h"
#include "core/runtime/rounding.h"

// A tile of elements is loaded into scratch, scanned there, and stored.

namespace tensord::kernels {
namespace {

// One item of work can be all of it, so it checks for cancellation after so
// many tiles.
constexpr int64_t kTilesPerCheck = 256;

struct Scanner {
  const Context& context;
  const Chain& chain;
  const Extents& extents;
  ScanLoops loops;
  Loop narrow;  // From the chain's dtype to the output's; null if they are one.
  std::byte* output;
  int64_t output_stride;  // Along the outer axis, in elements.
  int64_t output_size;    // Of an element.
  int64_t size = SizeOf(chain.dtype());
  int64_t area = extents.along * extents.inner;
  int64_t tile_bytes =
      RoundUp(std::min(kTile, extents.outer* area) * size, Buffer::kAlignment);
  bool streaming = WorthStreamingInOrder(extents.outer * area * output_size);

  absl::Status Run() const {
    if (area <= kTile / kRowsScannedTogether) return ScanSmallPlanes();
    return extents.inner == 1 ? ScanRows() : ScanColumns();
  }

  // Calls body(cursor, first, last), with a tile and then `totals` totals in
  // the cursor's spare bytes.
  absl::Status ParallelFor(
      int64_t items, int64_t elements_each, int64_t totals,
      absl::FunctionRef<void(Chain::Cursor&, int64_t, int64_t)> body) const {
    return chain.ParallelFor(
        context, {items, elements_each * (chain.cost() + 2)},
        tile_bytes + totals * loops.total_size,
        [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          body(cursor, first, last);
          if (streaming) FinishStreaming();
        });
  }

  bool Cancelled(int64_t tiles) const {
    return tiles % kTilesPerCheck == 0 && !context.CheckCancelled().ok();
  }

  void Load(Chain::Cursor& cursor, int64_t begin, int64_t count,
            int64_t horizon, std::byte* to) const {
    const std::byte* tile = cursor.Read(begin, count, horizon, to);
    if (tile != to) std::memcpy(to, tile, count * size);
  }

  void Store(const std::byte* from, int64_t count, int64_t plane,
             int64_t at) const {
    std::byte* const to = output + (plane * output_stride + at) * output_size;
    alignas(Buffer::kAlignment) std::byte halves[kTile * sizeof(Float16)];
    if (narrow != nullptr) {
      const void* const inputs[] = {from};
      narrow(inputs, halves, count);
      from = halves;
    }
    streaming ? StreamBytes(from, to, count * output_size)
              : CopyBytes(from, to, count * output_size);
  }

  // Planes that share tiles.
  absl::Status ScanSmallPlanes() const {
    const int64_t together = std::min(kTile / area, extents.outer);
    return ParallelFor(
        extents.outer, area, std::max(together, extents.inner),
        [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          std::byte* const tile = cursor.spare();
          std::byte* const totals = tile + tile_bytes;
          for (int64_t top = first; top < last; top += together) {
            const int64_t planes = std::min(together, last - top);
            Load(cursor, top * area, planes * area, last * area, tile);
            if (extents.inner == 1) {
              loops.across(tile, planes, area, true, totals);
            } else {
              for (int64_t i = 0; i < planes; ++i) {
                loops.down(tile + i * area * size, extents.along, extents.inner,
                           true, totals);
              }
            }
            const int64_t adjacent = output_stride == area ? planes : 1;
            for (int64_t i = 0; i < planes; i += adjacent)
              Store(tile + i * area * size, adjacent * area, top + i, 0);
          }
        });
  }

  // A tile has a span of each of a few rows.
  absl::Status ScanRows() const {
    const int64_t together =
        extents.outer <
                kRowsScannedTogether * context.Workers({extents.outer, area})
            ? 1
            : kRowsScannedTogether;
    const int64_t span = kTile / together;
    return ParallelFor(
        CeilDivide(extents.outer, together), together * area, together,
        [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          std::byte* const tile = cursor.spare();
          const int64_t end = std::min(last * together, extents.outer);
          // What is gathered ahead of one row must reach the last of them.
          const int64_t horizon =
              together == 1 || area <= kWidestBlock ? end * area : 0;
          for (int64_t top = first * together; top < end; top += together) {
            const int64_t rows = std::min(together, end - top);
            for (int64_t at = 0; at < area; at += span) {
              if (Cancelled(at / span + 1)) return;
              const int64_t count = std::min(span, area - at);
              for (int64_t i = 0; i < rows; ++i) {
                Load(cursor, (top + i) * area + at, count, horizon,
                     tile + i * count * size);
              }
              loops.across(tile, rows, count, at == 0, tile + tile_bytes);
              for (int64_t i = 0; i < rows; ++i)
                Store(tile + i * count * size, count, top + i, at);
            }
          }
        });
  }

  // Strips of columns are independent. They are as wide as they can be while
  // each thread gets one.
  absl::Status ScanColumns() const {
    const int64_t strips =
        CeilDivide(context.Workers({extents.outer * area, chain.cost() + 2}),
                   extents.outer);
    const Blocks blocks(
        extents, extents.along,
        std::min(RoundUp(CeilDivide(extents.inner, strips), kPiece),
                 kWidestBlock));
    return ParallelFor(blocks.count(), blocks.height() * blocks.width(),
                       blocks.width(),
                       [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
                         const int64_t horizon = blocks.Horizon(last);
                         for (int64_t index = first; index < last; ++index)
                           ScanStrip(cursor, blocks[index], horizon);
                       });
  }

  void ScanStrip(Chain::Cursor& cursor, const Block& strip,
                 int64_t horizon) const {
    std::byte* const tile = cursor.spare();
    const int64_t plane = strip.begin / area;
    // A tile has several rows only if they are adjacent.
    const int64_t together = strip.width == extents.inner
                                 ? std::max<int64_t>(kTile / strip.width, 1)
                                 : 1;
    for (int64_t row = 0, tiles = 0; row < strip.height; row += together) {
      const int64_t rows = std::min(together, strip.height - row);
      for (int64_t at = 0; at < strip.width; at += kTile) {
        if (Cancelled(++tiles)) return;
        const int64_t columns = std::min(kTile, strip.width - at);
        const int64_t begin = strip.begin + row * extents.inner + at;
        Load(cursor, begin, rows * columns, horizon, tile);
        loops.down(tile, rows, columns, row == 0,
                   tile + tile_bytes + at * loops.total_size);
        Store(tile, rows * columns, plane, begin - plane * area);
      }
    }
  }
};

}  // namespace

absl::StatusOr<Tensor> Scan(const Context& context, Fold fold, Expression input,
                            int axis, bool include_initial) {
  ABSL_RETURN_IF_ERROR(input.status());
  const TensorType type = input.type();
  const Extents extents(type.shape, ReadingOrder(input), {axis});
  const int64_t skipped = include_initial ? 1 : 0;
  Shape shape = type.shape;
  shape[axis] += skipped;
  ABSL_ASSIGN_OR_RETURN(Tensor result, AllocateInOrder(context, type.dtype,
                                                       shape, extents.order));
  if (include_initial) {
    ABSL_ASSIGN_OR_RETURN(
        const Tensor initial,
        Tensor::Of(context, type.dtype, FoldOfNothing(fold, type.dtype)));
    ABSL_RETURN_IF_ERROR(Copy(context, initial,
                              result.View(result.layout().Sliced(axis, 0, 1))));
  }
  if (type.count() == 0) return result;
  const Dtype dtype = ComputeDtype(type.dtype);
  ABSL_ASSIGN_OR_RETURN(
      const Chain chain,
      Chain::Compile(context, Cast(std::move(input), dtype), extents.order));
  const Scanner scanner = {
      context,
      chain,
      extents,
      ScanLoopsFor(fold, dtype),
      dtype == type.dtype ? nullptr : CastLoop(dtype, type.dtype),
      result.mutable_data() + skipped * extents.inner * SizeOf(type.dtype),
      shape[axis] * extents.inner,
      SizeOf(type.dtype)};
  ABSL_RETURN_IF_ERROR(scanner.Run());
  return result;
}

}  // namespace tensord::kernels
