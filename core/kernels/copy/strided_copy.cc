#include "core/kernels/copy/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <utility>

#include "core/kernels/copy/item.h"
#include "core/kernels/copy/move.h"
#include "core/kernels/copy/shuffle.h"
#include "core/kernels/simd/prefetch.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// A block's size: half of a small L1 cache.
constexpr int64_t kBlockBytes = 16 << 10;
constexpr int64_t kStreamedScale = 2;

// Shorter runs have too few whole cache lines to stream.
constexpr int64_t kStreamedRunBytes = 256;

// So much is written between two requests for what is to be read next.
constexpr int64_t kPieceBytes = 512;

// So many rows stay in an L1 cache wherever they lie.
constexpr int64_t kFewRows = 4;

// Asks into the L2 cache for `bytes` bytes at any `offset` from `start`.
void Prefetch(const std::byte* start, int64_t offset, int64_t bytes) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(start) + offset;
  for (int64_t i = 0; i < bytes; i += kCacheLine) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): no pointer may pass the end.
    __builtin_prefetch(reinterpret_cast<const void*>(first + i), 0, 2);
  }
}

}  // namespace

StridedCopy::StridedCopy(Dtype dtype, ShapeView shape, const std::byte* from,
                         ShapeView from_strides, std::byte* to,
                         ShapeView to_strides, bool streaming)
    : from_(from), to_(to), streaming_(streaming), item_size_(SizeOf(dtype)) {
  absl::InlinedVector<Axis, 5> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    axes.push_back(
        {shape[i], from_strides[i] * item_size_, to_strides[i] * item_size_});
  }
  std::ranges::sort(axes, std::greater(),
                    [](const Axis& a) { return std::abs(a.to); });
  for (const Axis& axis : axes) {
    if (!outer_.empty() && outer_.back().from == axis.from * axis.extent &&
        outer_.back().to == axis.to * axis.extent) {
      outer_.back() = {outer_.back().extent * axis.extent, axis.from, axis.to};
    } else {
      outer_.push_back(axis);
    }
  }
  columns_ = TakeInnermost();
  if (columns_.from == item_size_ && columns_.to == item_size_ &&
      columns_.extent * item_size_ <= kLargestItem) {
    elements_per_item_ = columns_.extent;
    item_size_ *= columns_.extent;
    columns_ = TakeInnermost();
  }
  const bool crosswise = TakeRows();

  int64_t items = kBlockBytes / item_size_;
  int64_t side = item_size_ <= 2 ? 128 : item_size_ <= 4 ? 64 : 32;
  // Streamed rows that are longer have fewer partial cache lines at their ends.
  if (crosswise && streaming && columns_.extent > side) {
    items *= kStreamedScale;
    side *= kStreamedScale;
  }
  block_columns_ =
      std::min(columns_.extent,
               crosswise ? std::max(side, items / rows_.extent) : items);
  block_rows_ = std::min(rows_.extent, items / block_columns_);
  blocks_ = CeilDivide(rows_.extent, block_rows_) *
            CeilDivide(columns_.extent, block_columns_);
  for (const Axis& axis : outer_) blocks_ *= axis.extent;

  // Written directly, a transposition's rows that lie a power of two apart
  // would evict each other from the cache before they were complete.
  const int64_t run = block_columns_ * item_size_;
  const bool one_run = rows_.to == run;
  staged_ =
      columns_.to == item_size_ &&
      ((streaming && (one_run || run >= kStreamedRunBytes)) ||
       (crosswise && !one_run && block_rows_ > kFewRows && run > kLargestItem));
}

StridedCopy::Axis StridedCopy::TakeInnermost() {
  if (outer_.empty()) return {};
  const Axis axis = outer_.back();
  outer_.pop_back();
  return axis;
}

// Where the input is densest along another axis than the columns, that one
// gives the rows, so that a block uses whole cache lines on both sides. Returns
// whether that is so.
bool StridedCopy::TakeRows() {
  auto* chosen = outer_.end();
  int64_t densest = std::abs(columns_.from);
  for (auto* axis = outer_.begin(); axis != outer_.end(); ++axis) {
    if (axis->from != 0 && std::abs(axis->from) < densest) {
      densest = std::abs(axis->from);
      chosen = axis;
    }
  }
  if (chosen == outer_.end()) {
    rows_ = TakeInnermost();
    return false;
  }
  rows_ = *chosen;
  outer_.erase(chosen);
  return true;
}

void StridedCopy::Run(int64_t begin, int64_t end) const {
  if (begin == end) return;
  Block next = BlockAt(begin);
  while (begin++ < end) {
    const Block block =
        std::exchange(next, begin < end ? BlockAt(begin) : Block());
    if (columns_.from == item_size_ && columns_.to == item_size_) {
      CopyRuns(block);
    } else if (staged_) {
      CopyStaged(block, next);
    } else {
      Shuffle(item_size_, block.from, {rows_.from, columns_.from}, block.to,
              {rows_.to, columns_.to}, block.rows, block.columns);
    }
  }
  if (streaming_) FinishStreaming();
}

StridedCopy::Block StridedCopy::BlockAt(int64_t index) const {
  const int64_t across = CeilDivide(columns_.extent, block_columns_);
  const int64_t down = CeilDivide(rows_.extent, block_rows_);
  const int64_t column = index % across * block_columns_;
  const int64_t row = index / across % down * block_rows_;
  int64_t from = row * rows_.from + column * columns_.from;
  int64_t to = row * rows_.to + column * columns_.to;
  int64_t plane = index / across / down;
  for (const auto& axis : std::views::reverse(outer_)) {
    from += plane % axis.extent * axis.from;
    to += plane % axis.extent * axis.to;
    plane /= axis.extent;
  }
  return {from_ + from, to_ + to, std::min(block_rows_, rows_.extent - row),
          std::min(block_columns_, columns_.extent - column)};
}

void StridedCopy::CopyStaged(const Block& block, const Block& next) const {
  const int64_t run = block.columns * item_size_;
  const int64_t bytes = block.rows * run;
  alignas(kCacheLine) std::byte dense[kStreamedScale * kBlockBytes];
  Shuffle(item_size_, block.from, {rows_.from, columns_.from}, dense,
          {run, item_size_}, block.rows, block.columns);

  // The hardware cannot follow a transposition's many columns, so those of the
  // next block are asked for while this one is written.
  const bool scattered = streaming_ && rows_.from == item_size_ &&
                         next.columns > kFewRows && next.rows > kFewRows;
  const int64_t columns = scattered ? next.columns : 0;
  const bool one_run = rows_.to == run;
  std::byte* to = block.to;
  for (int64_t done = 0, asked = 0; done < bytes;) {
    // A piece of one long run ends where a cache line does.
    const int64_t piece =
        one_run
            ? std::min<int64_t>(
                  bytes - done,
                  kPieceBytes - reinterpret_cast<uintptr_t>(to) % kCacheLine)
            : run;
    for (; asked * bytes < columns * (done + piece); ++asked)
      Prefetch(next.from, asked * columns_.from, next.rows * item_size_);
    CopyRun(dense + done, to, piece);
    done += piece;
    if (done < bytes) to += one_run ? piece : rows_.to;
  }
}

void StridedCopy::CopyRuns(const Block& block) const {
  const int64_t run = block.columns * item_size_;
  // The hardware cannot guess where the next of some short runs starts.
  const int64_t ahead = kPrefetchDistance / run;
  for (int64_t row = 0; row < block.rows; ++row) {
    if (ahead > 0) Prefetch(block.from, (row + ahead) * rows_.from, run);
    CopyRun(block.from + row * rows_.from, block.to + row * rows_.to, run);
  }
}

void StridedCopy::CopyRun(const std::byte* from, std::byte* to,
                          int64_t bytes) const {
  if (streaming_ && bytes >= kStreamedRunBytes)
    return StreamBytes(from, to, bytes);
  CopyBytes(from, to, bytes);
}

}  // namespace tensord::kernels
