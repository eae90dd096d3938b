#include "core/kernels/copy/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "core/kernels/copy/move.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// A block's size: half of a small L1 cache.
constexpr int64_t kBlockBytes = 16 << 10;

// Runs shorter than this are not worth a call each.
constexpr int64_t kShortRunBytes = 32;

}  // namespace

StridedCopy::StridedCopy(Dtype dtype, ShapeView shape, const std::byte* from,
                         ShapeView from_strides, std::byte* to,
                         ShapeView to_strides, bool streaming)
    : dtype_(dtype), from_(from), to_(to), streaming_(streaming) {
  absl::InlinedVector<Axis, 5> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] > 1)
      axes.push_back({shape[i], from_strides[i], to_strides[i]});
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
  if (!outer_.empty()) {
    columns_ = outer_.back();
    outer_.pop_back();
  }
  // Where the input is densest along another axis, that one gives the rows, so
  // that a block uses whole cache lines on both sides.
  bool crosswise = false;
  if (!outer_.empty()) {
    auto chosen = outer_.end() - 1;
    int64_t densest = std::abs(columns_.from);
    for (auto axis = outer_.begin(); axis != outer_.end(); ++axis) {
      if (axis->from != 0 && std::abs(axis->from) < densest) {
        densest = std::abs(axis->from);
        chosen = axis;
        crosswise = true;
      }
    }
    rows_ = *chosen;
    outer_.erase(chosen);
  }
  const int64_t elements = kBlockBytes / SizeOf(dtype);
  const int64_t side = SizeOf(dtype) <= 2 ? 128 : SizeOf(dtype) == 4 ? 64 : 32;
  block_columns_ =
      std::min(columns_.extent,
               crosswise ? std::max(side, elements / rows_.extent) : elements);
  block_rows_ = std::min(rows_.extent, elements / block_columns_);
  blocks_ = CeilDivide(rows_.extent, block_rows_) *
            CeilDivide(columns_.extent, block_columns_);
  for (const Axis& axis : outer_) blocks_ *= axis.extent;
}

void StridedCopy::Run(int64_t begin, int64_t end) const {
  const int64_t across = CeilDivide(columns_.extent, block_columns_);
  const int64_t down = CeilDivide(rows_.extent, block_rows_);
  for (int64_t block = begin; block < end; ++block) {
    const int64_t column = block % across * block_columns_;
    const int64_t row = block / across % down * block_rows_;
    int64_t from = row * rows_.from + column * columns_.from;
    int64_t to = row * rows_.to + column * columns_.to;
    int64_t plane = block / across / down;
    for (const auto& axis : std::views::reverse(outer_)) {
      from += plane % axis.extent * axis.from;
      to += plane % axis.extent * axis.to;
      plane /= axis.extent;
    }
    CopyBlock(from_ + from * SizeOf(dtype_), to_ + to * SizeOf(dtype_),
              std::min(block_rows_, rows_.extent - row),
              std::min(block_columns_, columns_.extent - column));
  }
  if (streaming_) FinishStreaming();
}

void StridedCopy::CopyBlock(const std::byte* from, std::byte* to, int64_t rows,
                            int64_t columns) const {
  const int64_t size = SizeOf(dtype_);
  const bool long_runs = columns * size >= kShortRunBytes;
  if (columns_.to == 1 && (columns_.from == 1 || columns_.from == 0) &&
      long_runs) {
    for (int64_t row = 0; row < rows; ++row) {
      const std::byte* source = from + row * rows_.from * size;
      std::byte* target = to + row * rows_.to * size;
      if (columns_.from == 1) {
        CopyRun(source, target, columns);
      } else {
        Splat(source, size, columns, target);
      }
    }
    return;
  }
  if (columns_.to == 1 && rows_.from == 1)
    return TransposeBlock(from, to, rows, columns);

  Axis outer{rows, rows_.from, rows_.to};
  Axis inner{columns, columns_.from, columns_.to};
  if (!long_runs && rows > columns) std::swap(outer, inner);
  VisitSize(dtype_, [=]<typename T>() {
    for (int64_t i = 0; i < outer.extent; ++i) {
      const T* source = reinterpret_cast<const T*>(from) + i * outer.from;
      T* target = reinterpret_cast<T*>(to) + i * outer.to;
      for (int64_t j = 0; j < inner.extent; ++j) {
        target[j * inner.to] = source[j * inner.from];
      }
    }
  });
}

// Goes through a dense buffer. Written directly, rows that lie a power of two
// apart would evict each other from the cache before they were complete.
void StridedCopy::TransposeBlock(const std::byte* from, std::byte* to,
                                 int64_t rows, int64_t columns) const {
  const int64_t size = SizeOf(dtype_);
  alignas(64) std::byte dense[kBlockBytes];
  Transpose(size, from, columns_.from, dense, columns, rows, columns);
  if (rows_.to == columns) return CopyRun(dense, to, rows * columns);
  for (int64_t row = 0; row < rows; ++row) {
    CopyRun(dense + row * columns * size, to + row * rows_.to * size, columns);
  }
}

void StridedCopy::CopyRun(const std::byte* from, std::byte* to,
                          int64_t count) const {
  const int64_t bytes = count * SizeOf(dtype_);
  if (streaming_ && bytes >= 256) return StreamBytes(from, to, bytes);
  CopyBytes(from, to, bytes);
}

}  // namespace tensord::kernels
