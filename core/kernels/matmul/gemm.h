// A batch of matrix products as the matmul kernels see it, and how it is cut
// into tiles for the threads.

#ifndef TENSORD_CORE_KERNELS_MATMUL_GEMM_H_
#define TENSORD_CORE_KERNELS_MATMUL_GEMM_H_

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "core/runtime/rounding.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// A view that does not own its elements. Strides count elements.
struct Matrix {
  std::byte* data;
  Dtype dtype;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }

  Matrix Block(int64_t row, int64_t column, int64_t height,
               int64_t width) const {
    const int64_t first = row * row_stride + column * column_stride;
    return {data + first * SizeOf(dtype),
            dtype,
            height,
            width,
            row_stride,
            column_stride};
  }

  Matrix Transposed() const {
    return {data, dtype, columns, rows, column_stride, row_stride};
  }

  // Whether a row's elements are adjacent.
  bool dense_rows() const { return column_stride == 1 || columns == 1; }

  // Whether the rows are dense, in order and apart, as BLAS wants them.
  bool row_major() const {
    return dense_rows() && (rows == 1 || row_stride >= columns);
  }

  // The distance between rows to tell BLAS, if row_major().
  int64_t leading() const { return rows == 1 ? columns : row_stride; }

  friend bool operator==(const Matrix&, const Matrix&) = default;
};

// The first matrix in the last two axes.
inline Matrix MatrixOf(const Tensor& tensor) {
  const Layout& layout = tensor.layout();
  const int last = layout.rank() - 1;
  return {tensor.buffer()->data() + layout.offset * SizeOf(tensor.dtype()),
          tensor.dtype(),
          layout.shape[last - 1],
          layout.shape[last],
          layout.strides[last - 1],
          layout.strides[last]};
}

// Like VisitDtype, for f32 and f64.
template <typename Visit>
decltype(auto) VisitComputeDtype(Dtype dtype, Visit&& visit) {
  if (dtype == Dtype::kF32) return visit.template operator()<float>();
  return visit.template operator()<double>();
}

// c = a b, accumulated in the dtype of c. No extent is 0.
struct Product {
  Matrix a;
  Matrix b;
  Matrix c;

  int64_t rows() const { return c.rows; }
  int64_t columns() const { return c.columns; }
  int64_t inner() const { return a.columns; }
  int64_t multiplies() const {
    return SaturatingMultiply(rows() * columns(), inner());
  }

  Product Transposed() const {
    return {b.Transposed(), a.Transposed(), c.Transposed()};
  }
};

// Products of one shape, whose results lie one after the other.
struct Gemm {
  Product first;
  // How many elements from the first each a and each b begins.
  Layout a_batch;
  Layout b_batch;
  // The inner dimension is cut into this many parts, each with a batch of
  // results of its own, which the caller adds up.
  int64_t parts = 1;

  int64_t count() const { return parts * a_batch.count(); }
  Product At(int64_t index) const;
  Gemm Transposed() const {
    return {first.Transposed(), b_batch, a_batch, parts};
  }
};

// In the unit of Work::cost_each.
int64_t ProductCost(int64_t rows, int64_t columns, int64_t inner);

// The most that a kernel takes in one call.
struct Tiling {
  int64_t rows;
  int64_t columns;
  int64_t inner;
  int64_t scratch_bytes = 0;
};

struct Tile {
  Product product;
  // Where its b begins in the whole b. Unless `inner` is 0, the kernel adds to
  // what c holds.
  int64_t inner;
  int64_t column;
  // Where its a begins in the whole a.
  int64_t row;
  // Aligned, and the calling thread's alone.
  std::byte* scratch;
};

// Covers `gemm` with calls of `kernel`, in parallel; the tiles of one block of
// results come in order. Stops between tiles once the request is cancelled.
absl::Status ForEachTile(const Context& context, const Gemm& gemm,
                         const Tiling& tiling,
                         absl::FunctionRef<void(const Tile&)> kernel);

// The size of the fewest near-equal pieces of `extent` that are at most `most`,
// rounded up to a `multiple`.
constexpr int64_t EvenPiece(int64_t extent, int64_t most,
                            int64_t multiple = 1) {
  return RoundUp(CeilDivide(extent, CeilDivide(extent, most)), multiple);
}

// An EvenPiece of `extent`, which `others` blocks of results each have, that
// gives every thread the same number of tiles, unless that takes pieces below
// `least`.
int64_t SharedPiece(const Context& context, int64_t extent, int64_t others,
                    int64_t least, int64_t most, int64_t multiple);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_MATMUL_GEMM_H_
