#include "core/kernels/scan.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/kernels/chain.h"
#include "core/kernels/copy.h"
#include "core/kernels/simd/folds.h"
#include "core/kernels/simd/move.h"
#include "core/runtime/rounding.h"

namespace tensord {
namespace {

// The input as [outer, along, inner], and where its totals go.
struct Scanner {
  const Context& context;
  const Chain& chain;
  FoldLoops loops;
  int64_t outer;
  int64_t along;
  int64_t inner;
  std::byte* output;
  int64_t output_stride;  // Along the outer axis, in elements.
  int64_t size = SizeOf(chain.dtype());

  // A few rows, or a span of a long one, are scanned in scratch and then copied
  // out.
  absl::Status ScanRows() const {
    const int64_t span = std::min(along, 16 * kTile);
    const int64_t together =
        along == span ? std::min(outer, std::max<int64_t>(4, kTile / along))
                      : 1;
    const bool streaming = WorthStreamingInOrder(outer * along * size);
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
                     output + (top * output_stride + from) * size, streaming);
            }
          }
          if (streaming) FinishStreaming();
        });
  }

  void Load(Chain::Cursor& cursor, int64_t begin, int64_t length,
            int64_t horizon, std::byte* to) const {
    for (int64_t at = 0; at < length; at += kTile) {
      const int64_t count = std::min(kTile, length - at);
      std::memcpy(to + at * size, cursor.Read(begin + at, count, horizon),
                  count * size);
    }
  }

  void Unload(const std::byte* from, int64_t rows, int64_t length,
              std::byte* to, bool streaming) const {
    if (output_stride == length) length *= std::exchange(rows, 1);
    for (; rows > 0;
         --rows, from += length * size, to += output_stride * size) {
      if (streaming) {
        StreamBytes(from, to, length * size);
      } else {
        std::memcpy(to, from, length * size);
      }
    }
  }

  // Strips of columns are independent.
  absl::Status ScanColumns() const {
    const int64_t strips = CeilDivide(inner, kTile);
    return chain.ParallelFor(
        context,
        {outer * strips, along * std::min(inner, kTile) * (chain.cost() + 2)},
        0, [&](Chain::Cursor& cursor, int64_t first, int64_t last) {
          for (int64_t item = first; item < last; ++item) {
            ScanStrip(cursor, item / strips, item % strips * kTile);
          }
        });
  }

  void ScanStrip(Chain::Cursor& cursor, int64_t plane, int64_t column) const {
    const int64_t width = std::min(kTile, inner - column);
    const bool whole_rows = width == inner;
    const int64_t rows_per_tile = whole_rows ? kTile / inner : 1;
    std::byte* out = output + (plane * output_stride + column) * size;
    for (int64_t row = 0, tiles = 1; row < along; ++tiles) {
      if (tiles % 1024 == 0 && !context.CheckCancelled().ok()) return;
      const int64_t end = std::min(row + rows_per_tile, along);
      const int64_t begin = (plane * along + row) * inner + column;
      const std::byte* tile =
          cursor.Read(begin, (end - row) * width,
                      whole_rows ? (plane + 1) * along * inner : begin + width);
      for (; row < end; ++row, tile += width * size, out += inner * size) {
        if (row == 0) {
          std::memcpy(out, tile, width * size);
        } else {
          const void* inputs[] = {out - inner * size, tile};
          loops.combine(inputs, out, width);
        }
      }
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
    ABSL_ASSIGN_OR_RETURN(
        const Chain chain,
        Chain::Compile(context, Cast(std::move(input), dtype)));
    const Scanner scanner = {
        context,
        chain,
        FoldLoopsFor(fold, dtype),
        outer,
        along,
        inner,
        result.mutable_data() + skipped * inner * SizeOf(dtype),
        shape[axis] * inner};
    ABSL_RETURN_IF_ERROR(inner == 1 ? scanner.ScanRows()
                                    : scanner.ScanColumns());
  }
  return Evaluate(context, Cast(std::move(result), type.dtype));
}

}  // namespace tensord
