#include "core/kernels/matmul/packed_weight.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/kernels/matmul/panels.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// A block of a strip, and the next that is being prefetched, take half of the
// smallest L2 cache in use.
constexpr int64_t kBlockInner = 512;

// So few rows stay in L1, and go through a block too fast to hide its fetching.
constexpr int64_t kFewRows = 4 * kMicroTileRows;

// The sums of a task stay in L2 until its epilogue.
constexpr int64_t kMostStripsPerTask = 8;

// Where the `index`th of `pieces` near-equal pieces of `extent` begins.
int64_t Boundary(int64_t extent, int64_t pieces, int64_t index) {
  return extent / pieces * index + std::min(index, extent % pieces);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const PackedWeight>> PackedWeight::Of(
    const Context& context, const Tensor& weight, Form form, int64_t count,
    Dtype dtype, absl::FunctionRef<absl::StatusOr<Tensor>()> arrange) {
  const int64_t panel = PanelWidth(dtype);
  return DerivedSlot<PackedWeight>::Of(weight, {static_cast<int>(form), count,
                                                static_cast<int>(dtype), panel})
      .FindOrMake([&]() -> absl::StatusOr<std::shared_ptr<PackedWeight>> {
        auto packed = std::make_shared<PackedWeight>();
        packed->dtype_ = dtype;
        packed->panel_ = panel;
        ABSL_ASSIGN_OR_RETURN(const Tensor matrices, arrange());
        ABSL_RETURN_IF_ERROR(packed->Pack(context, matrices));
        return packed;
      });
}

absl::Status PackedWeight::Pack(const Context& context,
                                const Tensor& matrices) {
  count_ = matrices.shape()[0];
  inner_ = matrices.shape()[1];
  columns_ = matrices.shape()[2];
  block_inner_ = EvenPiece(inner_, kBlockInner, 16);
  ABSL_ASSIGN_OR_RETURN(
      blocks_,
      context.Allocate(SaturatingMultiply(
          count_ * inner_, RoundUp(columns_, panel_) * SizeOf(dtype_))));

  const int64_t strip = StripWidth(dtype_);
  const int64_t down = CeilDivide(inner_, block_inner_);
  const int64_t across = CeilDivide(columns_, strip);
  const Work work = {count_ * across * down, 2 * strip * block_inner_};
  const int64_t share = kPackedLines * kBlockInner * SizeOf(dtype_);
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Buffer> scratch,
                        context.Allocate(share * context.Workers(work)));
  return context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const int64_t index = block / down / across;
      const int64_t row = block % down * block_inner_;
      const int64_t column = block / down % across * strip;
      const Matrix matrix =
          MatrixOf(matrices.View(matrices.layout().Selected(0, index)));
      PackPanels(matrix.Block(row, column, std::min(block_inner_, inner_ - row),
                              std::min(strip, columns_ - column)),
                 dtype_, BlockAt(index, row, column),
                 scratch->data() + worker * share);
    }
  });
}

std::byte* PackedWeight::BlockAt(int64_t index, int64_t row,
                                 int64_t column) const {
  const int64_t padded = RoundUp(columns_, panel_);
  const int64_t width = std::min(StripWidth(dtype_), padded - column);
  return blocks_->data() +
         ((index * padded + column) * inner_ + row * width) * SizeOf(dtype_);
}

void PackedWeight::Multiply(const Context& context, const Matrix& a,
                            int64_t index, int64_t column, const Matrix& c,
                            bool accumulate) const {
  const int64_t strip = StripWidth(dtype_);
  const int64_t step = c.rows <= kFewRows ? panel_ : strip;
  for (int64_t first = 0; first < c.columns; first += strip) {
    const int64_t width = std::min(strip, c.columns - first);
    for (int64_t k = 0; k < inner_; k += block_inner_) {
      if (k >= 16 * kBlockInner && !context.CheckCancelled().ok()) return;
      const int64_t inner = std::min(block_inner_, inner_ - k);
      const std::byte* block = BlockAt(index, k, column + first);
      for (int64_t j = 0; j < width; j += step) {
        MultiplyPanels(
            {.a = a.Block(0, k, a.rows, inner),
             .panels = block + j * inner * SizeOf(dtype_),
             .c = c.Block(0, first + j, c.rows, std::min(step, width - j)),
             .accumulate = accumulate || k > 0,
             .streams_panels = true});
      }
    }
  }
}

WeightTasks::WeightTasks(const Context& context, const PackedWeight& weight,
                         int64_t count, int64_t rows, int64_t rows_each)
    : count_(count),
      rows_(rows),
      columns_(weight.columns()),
      strip_(PackedWeight::StripWidth(weight.dtype())),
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
