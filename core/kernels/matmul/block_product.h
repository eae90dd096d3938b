// The products of some rows with the blocks of a packed matrix, by oneDNN or by
// tensord's own microkernel.

#ifndef TENSORD_CORE_KERNELS_MATMUL_BLOCK_PRODUCT_H_
#define TENSORD_CORE_KERNELS_MATMUL_BLOCK_PRODUCT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/inlined_vector.h"
#include "core/kernels/matmul/dnnl_plan.h"
#include "core/kernels/matmul/packed_weight.h"

namespace tensord::kernels {

// The dtypes in which blocks are multiplied.
struct Arithmetic {
  Dtype a;
  Dtype b;
  Dtype sums;

  // Whether b is packed in panels, which both kernels read, and to the same
  // bits. Otherwise oneDNN chooses its layout.
  bool in_panels() const { return b == sums; }
};

// c = a b + addend. a and c have dense rows, and the dtypes of the Arithmetic.
struct BlockProduct {
  Matrix a;
  const std::byte* block;
  Matrix c;
  Addend addend;
  const std::byte* bias;
};

// Once it is prepared, any thread may use it.
class BlockKernel {
 public:
  // The packed matrix has that many columns in all.
  BlockKernel(Arithmetic arithmetic, int64_t columns);

  // Gets ready for products with the shapes and strides of `like`, and returns
  // whether it can do them. With panels it can do any, even unprepared.
  absl::StatusOr<bool> Prepare(const BlockProduct& like);

  // Packs `matrix` in blocks of `inner` by `columns`, which it is ready for.
  absl::StatusOr<std::shared_ptr<PackedWeight>> Pack(const Context& context,
                                                     const Tensor& matrix,
                                                     int64_t inner,
                                                     int64_t columns) const;

  absl::Status Multiply(const BlockProduct& product, std::byte* scratch) const;

  const Arithmetic& arithmetic() const { return arithmetic_; }
  int64_t scratch_bytes() const { return scratch_bytes_; }
  std::string name() const;

 private:
  // What a primitive is generated for.
  struct Shapes {
    int64_t rows;
    int64_t inner;
    int64_t columns;
    int64_t a_stride;
    int64_t c_stride;
    Addend addend;

    friend bool operator==(const Shapes&, const Shapes&) = default;
  };
  struct Prepared {
    Shapes shapes;
    std::shared_ptr<const Primitive> primitive;
  };

  static Shapes ShapesOf(const BlockProduct& product);
  absl::StatusOr<std::shared_ptr<const Primitive>> Find(
      const Shapes& shapes) const;
  const Primitive* PreparedFor(const BlockProduct& product) const;
  void MultiplyByPanels(const BlockProduct& product) const;

  Arithmetic arithmetic_;
  // Whether it is fetching a, and not the blocks, that takes the time.
  bool narrow_;
  absl::InlinedVector<Prepared, 4> prepared_;
  int64_t scratch_bytes_ = 0;
};

// Whether oneDNN has fast code for it on this CPU.
bool DnnlHas(const Arithmetic& arithmetic);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_BLOCK_PRODUCT_H_
