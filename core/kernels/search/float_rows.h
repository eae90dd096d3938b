// The matrix of a search, as its loops see it.

#ifndef TENSORD_CORE_KERNELS_SEARCH_FLOAT_ROWS_H_
#define TENSORD_CORE_KERNELS_SEARCH_FLOAT_ROWS_H_

#include <cstddef>
#include <cstdint>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

// A wider row could overflow the sums of its codes.
inline constexpr int64_t kMostSearchWidth = 1 << 14;

// Rows of adjacent real floats. It does not hold their buffer.
struct FloatRows {
  explicit FloatRows(const Tensor& matrix)
      : data(matrix.data()),
        dtype(matrix.dtype()),
        count(matrix.shape()[0]),
        width(matrix.shape()[1]),
        stride(matrix.strides()[0]) {}

  template <typename T>
  const T* row(int64_t index) const {
    return reinterpret_cast<const T*>(data) + index * stride;
  }

  // Calls visit.operator()<T>() for the elements' type.
  template <typename Visit>
  void VisitType(Visit visit) const {
    if (dtype == Dtype::kF16) return visit.template operator()<Float16>();
    if (dtype == Dtype::kBf16) return visit.template operator()<BFloat16>();
    if (dtype == Dtype::kF32) return visit.template operator()<float>();
    visit.template operator()<double>();
  }

  const std::byte* data;
  Dtype dtype;
  int64_t count;
  int64_t width;
  int64_t stride;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_SEARCH_FLOAT_ROWS_H_
