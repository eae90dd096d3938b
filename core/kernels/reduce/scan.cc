#include "core/kernels/reduce/scan.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/move.h"
#include "core/kernels/elementwise/casts.h"
#include "core/kernels/elementwise/chain.h"
#include "core/kernels/reduce/folds.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// The input as [outer, along, inner], and where its totals go.
struct Scanner {
  const Context& context;
  const Chain& chain;
  FoldLoops loops;
  Loop narrow;  // From the chain's dtype to the output's; null if they are one.
  int64_t outer;
  int64_t along;
  int64_t inner;
  std::byte* output;
  int64_t output_stride;  // Along the outer axis, in elements.
  int64_t output_size;    // Of an element.
  int64_t size = SizeOf(chain.dtype());

  // A few rows, or a span of a long one, are scanned in scratch and then copied
  // out.
  absl::Status ScanRows() const {
    const int64_t span = std::min(along, 16 * kTile);
    const int64_t together =
        along == span ? std::min(outer, std::max<int64_t>(4, kTile / along))
                      : 1;
    const bool streaming = WorthStreamingInOrder(outer * along * output_size);
    return chain.ParallelFor(
        context, {outer, along * (chain.cost() + 2)},
        (together * span + 1) * size,
        [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          // The total of the span before lies just in front.
          std::byte* const totals = cursor.spare() + size;
          for (int64_t top = first; top < last; top += together) {
            const int64_t rows = std::min(together, last - top);
            for (int64_t from = 0; from < along; from += span) {
              const int64_t length = std::min(span, along - from);
              const int64_t carried = from > 0 ? 1 : 0;
              if (carried) {
                // One row can be all of the work.
                if (!context.CheckCancelled().ok()) break;
                std::memcpy(cursor.spare(), totals + (span - 1) * size, size);
              }
              Load(cursor, top * along + from, rows * length, last * along,
                   totals);
              loops.scan(totals - carried * size, rows, length + carried);
              Unload(totals, rows, length,
                     output + (top * output_stride + from) * output_size,
                     streaming);
            }
          }
          if (streaming) FinishStreaming();
        });
  }

  void Load(Chain::Cursor& cursor, int64_t begin, int64_t length,
            int64_t horizon, std::byte* to) const {
    for (int64_t at = 0; at < length; at += kTile) {
      const int64_t count = std::min(kTile, length - at);
      std::byte* const place = to + at * size;
      const std::byte* tile = cursor.Read(begin + at, count, horizon, place);
      if (tile != place) std::memcpy(place, tile, count * size);
    }
  }

  void Unload(const std::byte* from, int64_t rows, int64_t length,
              std::byte* to, bool streaming) const {
    if (output_stride == length) length *= std::exchange(rows, 1);
    for (; rows > 0;
         --rows, from += length * size, to += output_stride * output_size) {
      Store(from, length, to, streaming);
    }
  }

  void Store(const std::byte* from, int64_t count, std::byte* to,
             bool streaming) const {
    if (narrow == nullptr) {
      if (streaming) return StreamBytes(from, to, count * size);
      std::memcpy(to, from, count * size);
      return;
    }
    alignas(Buffer::kAlignment) std::byte piece[kPiece * sizeof(Complex64)];
    for (int64_t at = 0; at < count; at += kPiece) {
      const int64_t length = std::min(kPiece, count - at);
      const void* const inputs[] = {from + at * size};
      std::byte* const place = to + at * output_size;
      narrow(inputs, streaming ? piece : place, length);
      if (streaming) StreamBytes(piece, place, length * output_size);
    }
  }

  // Strips of columns are independent.
  absl::Status ScanColumns() const {
    const int64_t strips = CeilDivide(inner, kTile);
    return chain.ParallelFor(
        context,
        {outer * strips, along * std::min(inner, kTile) * (chain.cost() + 2)},
        narrow ? std::min(kTile, along * inner) * size : 0,
        [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          for (int64_t item = first; item < last; ++item) {
            ScanStrip(cursor, item / strips, item % strips * kTile);
          }
        });
  }

  void ScanStrip(Chain::Cursor& cursor, int64_t plane, int64_t column) const {
    const int64_t width = std::min(kTile, inner - column);
    const bool whole_rows = width == inner;
    const int64_t rows_per_tile = whole_rows ? kTile / inner : 1;
    std::byte* out = output + (plane * output_stride + column) * output_size;
    const std::byte* above = nullptr;  // The totals of the row before.
    for (int64_t row = 0, tiles = 1; row < along; ++tiles) {
      if (tiles % 1024 == 0 && !context.CheckCancelled().ok()) return;
      const int64_t end = std::min(row + rows_per_tile, along);
      const int64_t begin = (plane * along + row) * inner + column;
      const std::byte* tile =
          cursor.Read(begin, (end - row) * width,
                      whole_rows ? (plane + 1) * along * inner : begin + width);
      // A tile's rows are adjacent in the output too, if it has several.
      const int64_t rows = end - row;
      std::byte* totals = narrow ? cursor.spare() : out;
      for (; row < end; ++row, tile += width * size, totals += width * size) {
        if (row == 0) {
          std::memcpy(totals, tile, width * size);
        } else {
          const void* inputs[] = {above, tile};
          loops.combine(inputs, totals, width);
        }
        above = totals;
      }
      if (narrow) Store(cursor.spare(), rows * width, out, false);
      out += rows * inner * output_size;
    }
  }
};

}  // namespace

absl::StatusOr<Tensor> Scan(const Context& context, Fold fold, Expression input,
                            int axis, bool include_initial) {
  ABSL_RETURN_IF_ERROR(input.status());
  const TensorType type = input.type();
  const Dtype dtype = ComputeDtype(type.dtype);
  const int64_t outer = CountOf(ShapeView(type.shape).first(axis));
  const int64_t along = type.shape[axis];
  const int64_t inner = CountOf(ShapeView(type.shape).subspan(axis + 1));
  const int64_t skipped = include_initial ? 1 : 0;
  Shape shape = type.shape;
  shape[axis] += skipped;
  ABSL_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(context, dtype, shape));
  if (include_initial) {
    ABSL_ASSIGN_OR_RETURN(
        const Tensor initial,
        Tensor::Of(context, dtype, Scalar(fold == Fold::kSum ? 0 : 1)));
    ABSL_RETURN_IF_ERROR(Copy(context, initial,
                              result.View(result.layout().Sliced(axis, 0, 1))));
  }
  if (type.count() > 0) {
    const Dtype totals = fold == Fold::kSum && IsInexact(dtype)
                             ? Promote(dtype, Dtype::kF64)
                             : dtype;
    ABSL_ASSIGN_OR_RETURN(
        const Chain chain,
        Chain::Compile(context, Cast(std::move(input), totals)));
    const Scanner scanner = {
        context,
        chain,
        FoldLoopsFor(fold, totals),
        totals == dtype ? nullptr : CastLoop(totals, dtype),
        outer,
        along,
        inner,
        result.mutable_data() + skipped * inner * SizeOf(dtype),
        shape[axis] * inner,
        SizeOf(dtype)};
    ABSL_RETURN_IF_ERROR(inner == 1 ? scanner.ScanRows()
                                    : scanner.ScanColumns());
  }
  return Evaluate(context, Cast(std::move(result), type.dtype));
}

}  // namespace tensord::kernels
