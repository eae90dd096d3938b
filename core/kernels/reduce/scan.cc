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

  std::byte* Output(int64_t plane, int64_t at) const {
    return output + (plane * output_stride + at) * output_size;
  }

  void Store(const std::byte* from, int64_t count, std::byte* to) const {
    alignas(Buffer::kAlignment) std::byte halves[kTile * sizeof(Float16)];
    if (narrow != nullptr) {
      const void* const inputs[] = {from};
      narrow(inputs, halves, count);
      from = halves;
    }
    streaming ? StreamBytes(from, to, count * output_size)
              : CopyBytes(from, to, count * output_size);
  }

  // Scans a tile whose results are adjacent, straight into the output if it
  // can.
  void ScanTile(ScanLoops::Loop loop, const std::byte* tile, int64_t rows,
                int64_t columns, bool first, std::byte* scratch,
                std::byte* totals, std::byte* to) const {
    const bool direct = narrow == nullptr && !streaming;
    loop(tile, rows, columns, first, totals, direct ? to : scratch);
    if (!direct) Store(scratch, rows * columns, to);
  }

  // Planes that share tiles.
  absl::Status ScanSmallPlanes() const {
    const int64_t together = std::min(kTile / area, extents.outer);
    const bool rows = extents.inner == 1;
    return ParallelFor(
        extents.outer, area, std::max(together, extents.inner),
        [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          std::byte* const scratch = cursor.spare();
          for (int64_t top = first; top < last; top += together) {
            const int64_t planes = std::min(together, last - top);
            const std::byte* const tile =
                cursor.Read(top * area, planes * area, last * area);
            const int64_t each = rows && output_stride == area ? planes : 1;
            for (int64_t i = 0; i < planes; i += each) {
              ScanTile(rows ? loops.across : loops.down, tile + i * area * size,
                       rows ? each : extents.along, rows ? area : extents.inner,
                       true, scratch, scratch + tile_bytes, Output(top + i, 0));
            }
          }
        });
  }

  // Rows are scanned a few together, if that leaves some for each thread.
  absl::Status ScanRows() const {
    const int64_t together =
        extents.outer <
                kRowsScannedTogether * context.Workers({extents.outer, area})
            ? 1
            : kRowsScannedTogether;
    return ParallelFor(
        CeilDivide(extents.outer, together), together * area, together,
        [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          const int64_t end = std::min(last * together, extents.outer);
          // What is gathered ahead of one row must reach the last of them.
          const int64_t horizon = area <= kWidestBlock ? end * area : 0;
          for (int64_t top = first * together; top < end; top += together) {
            const int64_t rows = std::min(together, end - top);
            rows == 1 ? ScanRow(cursor, top)
                      : ScanSeveralRows(cursor, top, rows, horizon);
          }
        });
  }

  void ScanRow(Chain::Cursor& cursor, int64_t row) const {
    for (int64_t at = 0; at < area && !Cancelled(at / kPiece + 1);
         at += kPiece) {
      const int64_t count = std::min(kPiece, area - at);
      ScanTile(loops.across,
               cursor.Read(row * area + at, count, (row + 1) * area), 1, count,
               at == 0, cursor.spare(), cursor.spare() + tile_bytes,
               Output(row, at));
    }
  }

  // A tile has a span of each row.
  void ScanSeveralRows(Chain::Cursor& cursor, int64_t top, int64_t rows,
                       int64_t horizon) const {
    constexpr int64_t kSpan = kTile / kRowsScannedTogether;
    std::byte* const tile = cursor.spare();
    for (int64_t at = 0; at < area && !Cancelled(at / kSpan + 1); at += kSpan) {
      const int64_t count = std::min(kSpan, area - at);
      for (int64_t i = 0; i < rows; ++i) {
        std::byte* const place = tile + i * count * size;
        const std::byte* const span =
            cursor.Read((top + i) * area + at, count, horizon, place);
        if (span != place) std::memcpy(place, span, count * size);
      }
      loops.across(tile, rows, count, at == 0, tile + tile_bytes, tile);
      for (int64_t i = 0; i < rows; ++i)
        Store(tile + i * count * size, count, Output(top + i, at));
    }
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
        ScanTile(loops.down, cursor.Read(begin, rows * columns, horizon), rows,
                 columns, row == 0, tile,
                 tile + tile_bytes + at * loops.total_size,
                 Output(plane, begin - plane * area));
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
