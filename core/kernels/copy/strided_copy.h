// A copy between two strided layouts, cut into blocks that suit the cache.

#ifndef TENSORD_CORE_KERNELS_COPY_STRIDED_COPY_H_
#define TENSORD_CORE_KERNELS_COPY_STRIDED_COPY_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "core/tensor/dtype.h"
#include "core/tensor/shape.h"

namespace tensord::kernels {

// The axes are sorted and merged, and the two that are densest in memory make a
// plane. A block is a rectangle of one plane; blocks are independent.
class StridedCopy {
 public:
  // The shape is not empty. Strides count elements from `from` and `to`. With
  // `streaming`, the output is written past the cache where that is possible.
  StridedCopy(Dtype dtype, ShapeView shape, const std::byte* from,
              ShapeView from_strides, std::byte* to, ShapeView to_strides,
              bool streaming);

  int64_t blocks() const { return blocks_; }
  int64_t elements_per_block() const { return block_rows_ * block_columns_; }

  // Copies the blocks in [begin, end).
  void Run(int64_t begin, int64_t end) const;

 private:
  struct Axis {
    int64_t extent = 1;
    int64_t from = 0;
    int64_t to = 0;
  };

  void CopyBlock(const std::byte* from, std::byte* to, int64_t rows,
                 int64_t columns) const;
  void TransposeBlock(const std::byte* from, std::byte* to, int64_t rows,
                      int64_t columns) const;
  void CopyRun(const std::byte* from, std::byte* to, int64_t count) const;

  const Dtype dtype_;
  const std::byte* const from_;
  std::byte* const to_;
  const bool streaming_;
  absl::InlinedVector<Axis, 5> outer_;
  Axis rows_;
  Axis columns_;
  int64_t block_rows_;
  int64_t block_columns_;
  int64_t blocks_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_COPY_STRIDED_COPY_H_
