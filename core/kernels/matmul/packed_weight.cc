#include "core/kernels/matmul/packed_weight.h"

#include <algorithm>
#include <utility>

#include "core/kernels/matmul/panels.h"
#include "core/kernels/primitives/first_error.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// Panels of this size, and the next that are being prefetched, take half of the
// smallest L2 cache in use.
constexpr int64_t kBlockInner = 512;
constexpr int64_t kRowBytesAtOnce = 256;

// So few rows stay in L1, and go through a block too fast to hide its fetching.
constexpr int64_t kFewRows = 4 * kMicroTileRows;

// The sums of a task stay in L2 until its epilogue.
constexpr int64_t kMostStripsPerTask = 8;

// Where the `index`th of `pieces` near-equal pieces of `extent` begins.
int64_t Boundary(int64_t extent, int64_t pieces, int64_t index) {
  return extent / pieces * index + std::min(index, extent % pieces);
}

}  // namespace

absl::StatusOr<std::shared_ptr<PackedWeight>> PackedWeight::Pack(
    const Context& context, const Tensor& matrices, Dtype dtype,
    const Blocking& blocking, Packer pack) {
  auto weight = std::make_shared<PackedWeight>();
  weight->dtype_ = dtype;
  weight->blocking_ = blocking;
  const int64_t count = weight->count_ = matrices.shape()[0];
  const int64_t inner = weight->inner_ = matrices.shape()[1];
  const int64_t columns = weight->columns_ = matrices.shape()[2];
  const int64_t down = CeilDivide(inner, blocking.inner);
  const int64_t across = CeilDivide(columns, blocking.columns);
  const Work work = {count * across * down,
                     2 * blocking.columns * blocking.inner};
  ABSL_ASSIGN_OR_RETURN(weight->blocks_, context.Allocate(SaturatingMultiply(
                                             work.count, blocking.bytes)));
  ABSL_ASSIGN_OR_RETURN(
      const std::shared_ptr<Buffer> scratch,
      context.Allocate(blocking.scratch_bytes * context.Workers(work)));
  FirstError error;
  ABSL_RETURN_IF_ERROR(
      context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
        for (int64_t block = begin; block < end; ++block) {
          const int64_t index = block / down / across;
          const int64_t row = block % down * blocking.inner;
          const int64_t column = block / down % across * blocking.columns;
          const Matrix matrix =
              MatrixOf(matrices.View(matrices.layout().Selected(0, index)));
          error.Note(pack(
              matrix.Block(row, column, std::min(blocking.inner, inner - row),
                           std::min(blocking.columns, columns - column)),
              weight->BlockAt(index, row, column),
              scratch->data() + worker * blocking.scratch_bytes));
        }
      }));
  ABSL_RETURN_IF_ERROR(error.status());
  return weight;
}

absl::StatusOr<std::shared_ptr<PackedWeight>> PackedWeight::InPanels(
    const Context& context, const Tensor& matrices, Dtype dtype, int64_t inner,
    int64_t columns) {
  return Pack(context, matrices, dtype,
              {inner, columns, PackedBytes(inner, columns, dtype),
               PackingScratchBytes(inner, columns, dtype)},
              [&](const Matrix& block, std::byte* packed, std::byte* scratch) {
                PackPanels(block, dtype, packed, scratch);
                return absl::OkStatus();
              });
}

absl::StatusOr<std::shared_ptr<const PackedWeight>> PackedWeight::Of(
    const Context& context, const Tensor& weight, Form form, int64_t count,
    Dtype dtype, absl::FunctionRef<absl::StatusOr<Tensor>()> arrange) {
  const int64_t panel = PanelWidth(dtype);
  return DerivedSlot<PackedWeight>::Of(weight, {static_cast<int>(form), count,
                                                static_cast<int>(dtype), panel})
      .FindOrMake([&]() -> absl::StatusOr<std::shared_ptr<PackedWeight>> {
        ABSL_ASSIGN_OR_RETURN(const Tensor matrices, arrange());
        return InPanels(context, matrices, dtype,
                        BlockInner(matrices.shape()[1]),
                        EvenPiece(matrices.shape()[2],
                                  kRowBytesAtOnce / SizeOf(dtype), panel));
      });
}

int64_t PackedWeight::BlockInner(int64_t inner) {
  return EvenPiece(inner, kBlockInner, 16);
}

std::byte* PackedWeight::BlockAt(int64_t index, int64_t row,
                                 int64_t column) const {
  const int64_t strips =
      index * CeilDivide(columns_, strip()) + column / strip();
  const int64_t blocks =
      strips * CeilDivide(inner_, blocking_.inner) + row / blocking_.inner;
  return blocks_->data() + blocks * blocking_.bytes;
}

void PackedWeight::Multiply(const Context& context, const Matrix& a,
                            int64_t index, int64_t column, const Matrix& c,
                            bool accumulate) const {
  for (int64_t first = 0; first < c.columns; first += strip()) {
    const int64_t width = std::min(strip(), c.columns - first);
    for (int64_t k = 0; k < inner_; k += blocking_.inner) {
      if (k >= 16 * kBlockInner && !context.CheckCancelled().ok()) return;
      MultiplyBlock(
          a.Block(0, k, a.rows, std::min(blocking_.inner, inner_ - k)),
          BlockAt(index, k, column + first), c.Block(0, first, c.rows, width),
          accumulate || k > 0);
    }
  }
}

void PackedWeight::MultiplyBlock(const Matrix& a, const std::byte* block,
                                 const Matrix& c, bool accumulate) {
  const int64_t size = SizeOf(c.dtype);
  const int64_t step =
      c.rows <= kFewRows ? PanelWidth(c.dtype) : kRowBytesAtOnce / size;
  for (int64_t j = 0; j < c.columns; j += step) {
    MultiplyPanels({.a = a,
                    .panels = block + j * PanelDepth(a.columns) * size,
                    .c = c.Block(0, j, c.rows, std::min(step, c.columns - j)),
                    .accumulate = accumulate,
                    .streams_panels = true});
  }
}

WeightTasks::WeightTasks(const Context& context, const PackedWeight& weight,
                         int64_t count, int64_t rows, int64_t rows_each)
    : count_(count),
      rows_(rows),
      columns_(weight.columns()),
      strip_(weight.strip()),
      strips_(CeilDivide(columns_, strip_)),
      blocks_(CeilDivide(rows, RoundUp(rows_each, kMicroTileRows))),
      spans_(CeilDivide(strips_, kMostStripsPerTask)) {
  const int64_t threads = context.pool().threads();
  const int64_t micro_tiles = CeilDivide(rows, kMicroTileRows);
  // With few rows it is the weight that takes the time, so that is shared out.
  if (count * blocks_ < 2 * threads) {
    spans_ = std::min(RoundUp(spans_, threads), strips_);
  }
  while (count * blocks_ * spans_ % threads != 0 && blocks_ < micro_tiles &&
         count * blocks_ * spans_ < 16 * threads) {
    ++blocks_;
  }
  most_rows_ =
      std::min(rows, CeilDivide(micro_tiles, blocks_) * kMicroTileRows);
  cost_each_ = SaturatingMultiply(
      weight.count() / count * weight.inner(),
      std::min(most_columns(), columns_) * (1 + most_rows_ / 8));
}

WeightTasks::Task WeightTasks::operator[](int64_t task) const {
  const int64_t span = task % spans_;
  const int64_t block = task / spans_ / count_;
  const int64_t micro_tiles = CeilDivide(rows_, kMicroTileRows);
  const auto row_of = [&](int64_t i) {
    return std::min(rows_, Boundary(micro_tiles, blocks_, i) * kMicroTileRows);
  };
  const auto column_of = [&](int64_t i) {
    return std::min(columns_, Boundary(strips_, spans_, i) * strip_);
  };
  return {.index = task / spans_ % count_,
          .row = row_of(block),
          .rows = row_of(block + 1) - row_of(block),
          .column = column_of(span),
          .columns = column_of(span + 1) - column_of(span)};
}

}  // namespace tensord::kernels
