// The arithmetic of tiny.h.

#ifndef TENSORD_CORE_KERNELS_LINALG_TINY_KERNELS_H_
#define TENSORD_CORE_KERNELS_LINALG_TINY_KERNELS_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// Their inputs and results are those in factor.h and spectrum.h.
enum class TinyFunction {
  kCholesky,  // The lower factor.
  kReducedQr,
  kCompleteQr,
  kDeterminant,
  kLogDeterminant,
  kSolve,
  kInverse,
  // By Jacobi's rotations. Its vectors would have other signs than NumPy's, so
  // those are left to LAPACK.
  kHermitianEigenvalues,
  kSingularValues,
};

// A number or a row-major matrix for each position in a batch.
struct TinyItems {
  std::byte* At(int64_t position) const {
    return data + bytes * (places.rank() == 1 ? position * places.strides[0]
                                              : places.PositionOf(position));
  }

  std::byte* data;
  int64_t bytes;  // Of each.
  Layout places;  // Counted in items.
};

struct TinyBatch {
  TinyFunction function;
  Dtype dtype;
  // Of the first input.
  int64_t rows;
  int64_t columns;
  // Of the solution, the inverse or Q.
  int64_t second_columns = 0;
  absl::InlinedVector<TinyItems, 2> inputs;
  absl::InlinedVector<TinyItems, 2> results;
};

// A multiple of the lanes of every CPU.
inline constexpr int64_t kMostLanes = 16;

// For matrices with no side longer than this: room for two, and a row.
inline int64_t TinyScratchBytes(int64_t side, Dtype dtype) {
  return (2 * side + 1) * side * (IsComplex(dtype) ? 2 : 1) *
         Buffer::kAlignment;
}

// Writes the results from position `begin` to `end`, and calls `doubt` with the
// position of each that must be computed again. `scratch` is aligned.
void RunTinyKernel(const TinyBatch& batch, int64_t begin, int64_t end,
                   std::byte* scratch, absl::FunctionRef<void(int64_t)> doubt);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_LINALG_TINY_KERNELS_H_
