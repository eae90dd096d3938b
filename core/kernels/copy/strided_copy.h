// A copy between two strided layouts, cut into blocks that suit the cache.

#ifndef TENSORD_CORE_KERNELS_COPY_STRIDED_COPY_H_
#define TENSORD_CORE_KERNELS_COPY_STRIDED_COPY_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "core/tensor/dtype.h"
#include "core/tensor/shape.h"

namespace tensord::kernels {

// The axes are sorted and merged. A short run that is adjacent on both sides
// becomes one item (item.h), and otherwise an element is one. Of the other
// axes, the two that are densest in memory make a plane. A block is a rectangle
// of one plane; blocks are independent, and come roughly in the output's order.
class StridedCopy {
 public:
  // The shape is not empty. Strides count elements from `from` and `to`. With
  // `streaming`, the output is written past the cache where that is possible.
  StridedCopy(Dtype dtype, ShapeView shape, const std::byte* from,
              ShapeView from_strides, std::byte* to, ShapeView to_strides,
              bool streaming);

  int64_t blocks() const { return blocks_; }
  int64_t elements_per_block() const {
    return block_rows_ * block_columns_ * elements_per_item_;
  }

  // Copies the blocks in [begin, end).
  void Run(int64_t begin, int64_t end) const;

 private:
  struct Axis {  // With strides in bytes.
    int64_t extent = 1;
    int64_t from = 0;
    int64_t to = 0;
  };

  struct Block {
    const std::byte* from = nullptr;
    std::byte* to = nullptr;
    int64_t rows = 0;
    int64_t columns = 0;
  };

  Axis TakeInnermost();
  bool TakeRows();
  Block BlockAt(int64_t index) const;
  void CopyStaged(const Block& block, const Block& next) const;
  void CopyRuns(const Block& block) const;
  void CopyRun(const std::byte* from, std::byte* to, int64_t bytes) const;

  const std::byte* const from_;
  std::byte* const to_;
  const bool streaming_;
  int64_t item_size_;
  int64_t elements_per_item_ = 1;
  absl::InlinedVector<Axis, 5> outer_;
  Axis rows_;
  Axis columns_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t blocks_;
  bool staged_;  // Whether a block goes through a dense buffer.
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_COPY_STRIDED_COPY_H_
