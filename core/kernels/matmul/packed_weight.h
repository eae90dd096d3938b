// The weight of a layer, as matrices that are packed for MultiplyPanels once
// and then kept with the weight's buffer.

#ifndef TENSORD_CORE_KERNELS_MATMUL_PACKED_WEIGHT_H_
#define TENSORD_CORE_KERNELS_MATMUL_PACKED_WEIGHT_H_

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "core/kernels/matmul/gemm.h"
#include "core/runtime/rounding.h"
#include "core/tensor/derived.h"

namespace tensord::kernels {

// Immutable, so any thread may use it.
class PackedWeight : public Derived {
 public:
  // What a weight was turned into.
  enum class Form { kLinear, kConvolution, kWinograd };

  // The columns of a matrix are packed in strips of this many, each of which
  // lies whole in memory, so that a product reads its weight front to back.
  static int64_t StripWidth(Dtype dtype) { return 256 / SizeOf(dtype); }

  // `weight` in that form as `count` matrices of `dtype`, f32 or f64. Unless
  // they have been kept, `arrange` gives them as [count, inner, columns].
  static absl::StatusOr<std::shared_ptr<const PackedWeight>> Of(
      const Context& context, const Tensor& weight, Form form, int64_t count,
      Dtype dtype, absl::FunctionRef<absl::StatusOr<Tensor>()> arrange);

  Dtype dtype() const { return dtype_; }
  int64_t count() const { return count_; }
  int64_t inner() const { return inner_; }
  int64_t columns() const { return columns_; }
  int64_t bytes() const override { return blocks_->size(); }

  // Writes or adds to `c` the product of `a` and the columns of matrix `index`
  // from `column` on, which begins a strip. Stops early once the request is
  // cancelled.
  void Multiply(const Context& context, const Matrix& a, int64_t index,
                int64_t column, const Matrix& c, bool accumulate) const;

 private:
  absl::Status Pack(const Context& context, const Tensor& matrices);
  std::byte* BlockAt(int64_t index, int64_t row, int64_t column) const;

  Dtype dtype_ = Dtype::kF32;
  int64_t count_ = 0;
  int64_t inner_ = 0;
  int64_t columns_ = 0;
  int64_t panel_ = 0;
  int64_t block_inner_ = 0;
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
