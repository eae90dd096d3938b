// The weight of a layer, as matrices that are cut into blocks and packed.

#ifndef TENSORD_CORE_KERNELS_MATMUL_PACKED_WEIGHT_H_
#define TENSORD_CORE_KERNELS_MATMUL_PACKED_WEIGHT_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "core/kernels/matmul/gemm.h"
#include "core/runtime/rounding.h"
#include "core/tensor/derived.h"

namespace tensord::kernels {

// A matrix is cut into strips of columns, and each strip into blocks. They lie
// in that order, so that a product reads its weight front to back. Immutable,
// so any thread may use it.
class PackedWeight : public Derived {
 public:
  // What a weight was turned into.
  enum class Form { kConvolution, kWinograd };

  struct Blocking {
    // The most that a block has of each.
    int64_t inner;
    int64_t columns;
    // What a packed block takes, and what packing one needs.
    int64_t bytes;
    int64_t scratch_bytes;
  };
  using Packer = absl::FunctionRef<absl::Status(
      const Matrix& block, std::byte* packed, std::byte* scratch)>;

  // `matrices` is [count, inner, columns]. `pack` turns a block into `dtype`.
  static absl::StatusOr<std::shared_ptr<PackedWeight>> Pack(
      const Context& context, const Tensor& matrices, Dtype dtype,
      const Blocking& blocking, Packer pack);

  // The same as panels of f32 or f64, in blocks of `inner` by `columns`.
  static absl::StatusOr<std::shared_ptr<PackedWeight>> InPanels(
      const Context& context, const Tensor& matrices, Dtype dtype,
      int64_t inner, int64_t columns);

  // `weight` in that form as `count` matrices in panels, which are kept with
  // it. Unless they have been, `arrange` gives them.
  static absl::StatusOr<std::shared_ptr<const PackedWeight>> Of(
      const Context& context, const Tensor& weight, Form form, int64_t count,
      Dtype dtype, absl::FunctionRef<absl::StatusOr<Tensor>()> arrange);

  // The rows of a block of panels, for a matrix with `inner` of them.
  static int64_t BlockInner(int64_t inner);

  Dtype dtype() const { return dtype_; }
  int64_t count() const { return count_; }
  int64_t inner() const { return inner_; }
  int64_t columns() const { return columns_; }
  int64_t strip() const { return blocking_.columns; }
  int64_t bytes() const override { return blocks_->size(); }

  // The block of matrix `index` that begins at that row and column.
  std::byte* BlockAt(int64_t index, int64_t row, int64_t column) const;

  // Writes or adds to `c` the product of `a` and the panels of matrix `index`
  // from `column` on, which begins a strip. Stops early once the request is
  // cancelled.
  void Multiply(const Context& context, const Matrix& a, int64_t index,
                int64_t column, const Matrix& c, bool accumulate) const;

  // The same for one block of panels.
  static void MultiplyBlock(const Matrix& a, const std::byte* block,
                            const Matrix& c, bool accumulate);

 private:
  Dtype dtype_ = Dtype::kF32;
  int64_t count_ = 0;
  int64_t inner_ = 0;
  int64_t columns_ = 0;
  Blocking blocking_ = {};
  std::shared_ptr<Buffer> blocks_;
};

// The products of some rows with each matrix of a weight, cut into tasks that
// keep the threads equally busy.
class WeightTasks {
 public:
  struct Task {
    int64_t index;
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
  };

  // A task takes one of `count` matrices, and about `rows_each` rows at most.
  WeightTasks(const Context& context, const PackedWeight& weight, int64_t count,
              int64_t rows, int64_t rows_each);

  Work work() const { return {count_ * blocks_ * spans_, cost_each_}; }
  int64_t most_rows() const { return most_rows_; }
  int64_t most_columns() const { return CeilDivide(strips_, spans_) * strip_; }
  Task operator[](int64_t task) const;

 private:
  int64_t count_;
  int64_t rows_;
  int64_t columns_;
  int64_t strip_;
  int64_t strips_;
  int64_t blocks_;  // Of rows.
  int64_t spans_;   // Of strips.
  int64_t most_rows_;
  int64_t cost_each_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_PACKED_WEIGHT_H_
