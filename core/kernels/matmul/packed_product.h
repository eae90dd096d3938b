// Rows times a packed matrix: a linear layer, and any other product with rows
// enough to repay the packing. In f32 and f64 a row's result does not depend on
// the other rows, on their number or on the threads.

#ifndef TENSORD_CORE_KERNELS_MATMUL_PACKED_PRODUCT_H_
#define TENSORD_CORE_KERNELS_MATMUL_PACKED_PRODUCT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "core/kernels/matmul/block_product.h"

namespace tensord::kernels {

// A product that is ready to run, as tasks that any threads may take.
class PackedProduct {
 public:
  // c = a b + bias. No extent is 0.
  struct Operands {
    Tensor a;
    Tensor b;
    // Row-major, in a dtype that Takes a and b.
    Matrix c;
    // A dense row like those of c, or null, as it must be for integers.
    const std::byte* bias = nullptr;
    // Whether to keep the packed b for the next product.
    bool keep = false;
  };

  // The block of c that a task makes.
  struct Task {
    int64_t row;
    int64_t column;
    int64_t rows;
    int64_t columns;
  };

  // Any real operands summed in f32 or f64, and 8-bit integers summed in u32.
  static bool Takes(Dtype a, Dtype b, Dtype sums);

  // Whether packing `b` for those sums takes little of the context's memory.
  static bool HasRoom(const Context& context, const Tensor& b, Dtype sums);

  // For a `b` that may or may not be a weight: whether it has met rows before,
  // and packing it is a noticeable part of the work. Notes this use.
  static bool IsWorthKeeping(const Tensor& b, int64_t rows);

  static absl::StatusOr<PackedProduct> Prepare(const Context& context,
                                               const Operands& operands);

  Work work() const;
  int64_t scratch_bytes() const;
  Task TaskAt(int64_t number) const;
  absl::Status Run(const Context& context, const Task& task,
                   std::byte* scratch) const;

  // The kernel, for people.
  std::string name() const;

 private:
  PackedProduct(const Context& context, Operands operands,
                const Arithmetic& arithmetic);

  bool IsOfIntegers() const { return operands_.c.dtype == Dtype::kU32; }
  // Of a block of a in any dtype, and of a block of sums.
  int64_t StagedBytes() const;
  int64_t SumsBytes() const;

  // Returns whether the kernel can do all of them.
  absl::StatusOr<bool> PrepareBlocks();
  absl::Status PackWeight(const Context& context);
  Matrix Staged(Matrix rows, std::byte* scratch) const;
  // `rows` times the block of b at `inner` and `column`, for row `row` of c.
  BlockProduct BlockAt(const Matrix& rows, int64_t row, int64_t inner,
                       int64_t column) const;

  Operands operands_;
  Matrix a_;
  BlockKernel kernel_;
  // The extents of a block of b, and of a task.
  int64_t inner_;
  int64_t strip_;
  int64_t task_rows_;
  int64_t task_columns_;
  bool stages_;
  std::shared_ptr<const PackedWeight> weight_;
};

// c = a b for operands that PackedProduct takes. A b that is not kept is packed
// a slab at a time, which changes no bits.
absl::Status MultiplyPacked(const Context& context, const Tensor& a,
                            const Tensor& b, const Matrix& c);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_PACKED_PRODUCT_H_
