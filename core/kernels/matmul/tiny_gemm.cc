#include "core/kernels/matmul/tiny_gemm.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/kernels/matmul/stage.h"

namespace tensord::kernels {
namespace {

constexpr int kMaxExtent = 4;

template <typename T, int kInner>
void MultiplyRange(const Gemm& gemm, int64_t begin, int64_t end) {
  const auto [a, b, c] = gemm.first;
  const auto start = [](const Layout& batch, int64_t index) {
    return batch.rank() == 1 ? index * batch.strides[0]
                             : batch.PositionOf(index);
  };
  T* out = c.as<T>() + begin * c.rows * c.columns;
  for (int64_t index = begin; index < end; ++index) {
    const T* left = a.as<T>() + start(gemm.a_batch, index);
    const T* right = b.as<T>() + start(gemm.b_batch, index);
    for (int64_t i = 0; i < c.rows; ++i) {
      std::array<T, kInner> row;
      for (int k = 0; k < kInner; ++k) {
        row[k] = left[i * a.row_stride + k * a.column_stride];
      }
#pragma clang loop vectorize(disable) unroll(disable)
      for (int64_t j = 0; j < c.columns; ++j) {
        T sum = 0;
        for (int k = 0; k < kInner; ++k) {
          sum += row[k] * right[k * b.row_stride + j * b.column_stride];
        }
        *out++ = sum;
      }
    }
  }
}

}  // namespace

bool IsTiny(const Product& product) {
  const auto& [a, b, c] = product;
  return std::max({a.rows, a.columns, b.columns}) <= kMaxExtent &&
         a.dtype == c.dtype && b.dtype == c.dtype;
}

absl::Status TinyGemm(const Context& context, const Gemm& gemm) {
  const Product& first = gemm.first;
  const auto multiply = VisitAccumulatorDtype(first.c.dtype, [&]<typename T>() {
    return std::array{MultiplyRange<T, 1>, MultiplyRange<T, 2>,
                      MultiplyRange<T, 3>,
                      MultiplyRange<T, 4>}[first.inner() - 1];
  });
  context.Explain("matmul: scalar loops");
  return context.ParallelFor(
      {gemm.count(), first.rows() * first.columns() * first.inner()},
      [&](int, int64_t begin, int64_t end) { multiply(gemm, begin, end); });
}

}  // namespace tensord::kernels
