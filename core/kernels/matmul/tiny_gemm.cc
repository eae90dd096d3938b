#include "core/kernels/matmul/tiny_gemm.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "core/kernels/matmul/stage.h"

namespace tensord::kernels {
namespace {

constexpr int kMaxExtent = 4;

constexpr int64_t kRowsPerItem = 1 << 12;

// An item is up to kRowsPerItem rows of one product.
template <typename T, int kInner, int kColumns>
void MultiplyItems(const Gemm& gemm, int64_t begin, int64_t end) {
  const auto [a, b, c] = gemm.first;
  const int64_t items_each = CeilDivide(c.rows, kRowsPerItem);
  const auto start = [](const Layout& batch, int64_t index) {
    return batch.rank() == 1 ? index * batch.strides[0]
                             : batch.PositionOf(index);
  };
  int64_t index = begin / items_each;
  int64_t row = begin % items_each * kRowsPerItem;
  T* __restrict out = c.as<T>() + (index * c.rows + row) * kColumns;
  for (int64_t item = begin; item < end; ++item) {
    const T* right = b.as<T>() + start(gemm.b_batch, index);
    T factors[kInner][kColumns];
    for (int k = 0; k < kInner; ++k) {
      for (int j = 0; j < kColumns; ++j) {
        factors[k][j] = right[k * b.row_stride + j * b.column_stride];
      }
    }
    const T* left = a.as<T>() + start(gemm.a_batch, index);
    const int64_t last = std::min(c.rows, row + kRowsPerItem);
#pragma clang loop vectorize(disable) unroll(disable)
    for (; row < last; ++row, out += kColumns) {
      std::array<T, kColumns> sums = {};
      for (int k = 0; k < kInner; ++k) {
        const T x = left[row * a.row_stride + k * a.column_stride];
        for (int j = 0; j < kColumns; ++j) sums[j] += x * factors[k][j];
      }
      for (int j = 0; j < kColumns; ++j) out[j] = sums[j];
    }
    if (row == c.rows) {
      row = 0;
      ++index;
    }
  }
}

// MultiplyItems for each inner dimension, and within it each count of columns.
template <typename T, int... kIndex>
constexpr auto Kernels(std::integer_sequence<int, kIndex...>) {
  return std::array{
      &MultiplyItems<T, kIndex / kMaxExtent + 1, kIndex % kMaxExtent + 1>...};
}

}  // namespace

bool IsTiny(const Product& product) {
  const auto& [a, b, c] = product;
  return std::max(b.rows, b.columns) <= kMaxExtent && a.dtype == c.dtype &&
         b.dtype == c.dtype && !IsComplex(c.dtype);
}

absl::Status TinyGemm(const Context& context, const Gemm& gemm) {
  const auto& [a, b, c] = gemm.first;
  const auto multiply = VisitAccumulatorDtype(c.dtype, [&]<typename T>() {
    static constexpr auto kKernels =
        Kernels<T>(std::make_integer_sequence<int, kMaxExtent * kMaxExtent>());
    return kKernels[(b.rows - 1) * kMaxExtent + b.columns - 1];
  });
  context.Explain("matmul: scalar loops");
  return context.ParallelFor(
      {gemm.count() * CeilDivide(c.rows, kRowsPerItem),
       std::min(c.rows, kRowsPerItem) * b.rows * b.columns},
      [&](int, int64_t begin, int64_t end) { multiply(gemm, begin, end); });
}

}  // namespace tensord::kernels
