#include "core/kernels/matmul/gemv.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/kernels/matmul/stage.h"
#include "core/kernels/simd/target.h"
#include "core/runtime/rounding.h"
#include "hwy/cache_control.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/matmul/gemv.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "core/kernels/simd/widen-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

constexpr int64_t kBytesAhead = 512;

// Row `row` of c and those at multiples of `gap` after it.
template <typename T, typename From, int kRows>
HWY_INLINE void Dots(const Product& product, int64_t row, int64_t gap,
                     bool accumulate) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  constexpr int64_t kAhead = kBytesAhead / sizeof(From);
  const auto& [a, b, c] = product;
  const int64_t inner = product.inner();
  const From* rows[kRows];
  for (int i = 0; i < kRows; ++i) {
    rows[i] = a.as<From>() + (row + i * gap) * a.row_stride;
  }
  for (int64_t j = 0; j < c.columns; ++j) {
    const T* vector = b.as<T>() + j * b.column_stride;
    hn::Vec<decltype(d)> even[kRows];
    hn::Vec<decltype(d)> odd[kRows];
    for (int i = 0; i < kRows; ++i) even[i] = odd[i] = hn::Zero(d);
    int64_t k = 0;
    for (; k + 2 * kLanes <= inner; k += 2 * kLanes) {
      const auto x = hn::LoadU(d, vector + k);
      const auto y = hn::LoadU(d, vector + k + kLanes);
      HWY_UNROLL(6)
      for (int i = 0; i < kRows; ++i) {
        hwy::Prefetch(rows[i] + k + kAhead);
        even[i] = hn::MulAdd(LoadWide(d, rows[i] + k), x, even[i]);
        odd[i] = hn::MulAdd(LoadWide(d, rows[i] + k + kLanes), y, odd[i]);
      }
    }
    for (; k < inner; k += kLanes) {
      const auto x = hn::LoadN(d, vector + k, inner - k);
      HWY_UNROLL(6)
      for (int i = 0; i < kRows; ++i) {
        even[i] = hn::MulAdd(LoadWide(d, rows[i] + k, inner - k), x, even[i]);
      }
    }
    HWY_UNROLL(6)
    for (int i = 0; i < kRows; ++i) {
      T& out = c.as<T>()[(row + i * gap) * c.row_stride + j * c.column_stride];
      const T sum = hn::ReduceSum(d, hn::Add(even[i], odd[i]));
      out = accumulate ? out + sum : sum;
    }
  }
}

template <typename T, typename From>
void DotRowsOf(const Product product, bool accumulate) {
  const int64_t gap = product.rows() / kGemvStreams;
  for (int64_t row = 0; row < gap; ++row) {
    Dots<T, From, kGemvStreams>(product, row, gap, accumulate);
  }
  for (int64_t row = gap * kGemvStreams; row < product.rows(); ++row) {
    Dots<T, From, 1>(product, row, 0, accumulate);
  }
}

// Adds row `k` of b and those at multiples of `gap` after it to `sums`, whose
// rows are padded to whole vectors.
template <typename T, typename From, int kRows>
HWY_INLINE void AddRows(const Product& product, int64_t k, int64_t gap,
                        T* sums) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const auto& [a, b, c] = product;
  const From* rows = b.as<From>() + k * b.row_stride;
  for (int64_t i = 0; i < c.rows; ++i, sums += RoundUp(c.columns, kLanes)) {
    hn::Vec<decltype(d)> weights[kRows];
    for (int r = 0; r < kRows; ++r) {
      weights[r] = hn::Set(d, a.as<T>()[i * a.row_stride + k + r * gap]);
    }
    const auto add = [&](int64_t j, auto... count) HWY_ATTR {
      auto sum = hn::Load(d, sums + j);
      HWY_UNROLL(6)
      for (int r = 0; r < kRows; ++r) {
        const From* from = rows + r * gap * b.row_stride + j;
        hwy::Prefetch(reinterpret_cast<const std::byte*>(from) + kBytesAhead);
        sum = hn::MulAdd(LoadWide(d, from, count...), weights[r], sum);
      }
      hn::Store(sum, d, sums + j);
    };
    int64_t j = 0;
    for (; j + kLanes <= c.columns; j += kLanes) add(j);
    if (j < c.columns) add(j, c.columns - j);
  }
}

template <typename T, typename From>
void CombineRowsOf(const Product product, bool accumulate, T* sums) {
  const Matrix& c = product.c;
  const int64_t width = RoundUp(c.columns, hn::MaxLanes(hn::ScalableTag<T>()));
  std::fill_n(sums, c.rows * width, T{0});
  const int64_t gap = product.inner() / kGemvStreams;
  for (int64_t k = 0; k < gap; ++k) {
    AddRows<T, From, kGemvStreams>(product, k, gap, sums);
  }
  for (int64_t k = gap * kGemvStreams; k < product.inner(); ++k) {
    AddRows<T, From, 1>(product, k, 0, sums);
  }
  for (int64_t i = 0; i < c.rows; ++i) {
    for (int64_t j = 0; j < c.columns; ++j) {
      T& out = c.as<T>()[i * c.row_stride + j * c.column_stride];
      out = accumulate ? out + sums[i * width + j] : sums[i * width + j];
    }
  }
}

// Calls visit.operator()<T, From>() for the sums' and the matrix's types.
template <typename Visit>
void VisitTypes(Dtype sum, Dtype matrix, Visit visit) {
  if (matrix == Dtype::kF16) {
    visit.template operator()<float, Float16>();
  } else if (matrix == Dtype::kBf16) {
    visit.template operator()<float, BFloat16>();
  } else {
    VisitAccumulatorDtype(
        sum, [&]<typename T>() { visit.template operator()<T, T>(); });
  }
}

void DotRowsTile(const Product& product, bool accumulate) {
  VisitTypes(product.c.dtype, product.a.dtype,
             [&]<typename T, typename From>() {
               DotRowsOf<T, From>(product, accumulate);
             });
}

void CombineRowsTile(const Product& product, bool accumulate, std::byte* sums) {
  VisitTypes(
      product.c.dtype, product.b.dtype, [&]<typename T, typename From>() {
        CombineRowsOf<T, From>(product, accumulate, reinterpret_cast<T*>(sums));
      });
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(DotRowsTile);
HWY_EXPORT(CombineRowsTile);

namespace {

// Elements of the matrix in a tile that is read in place, and in one that is
// staged and so must stay in the cache.
constexpr int64_t kStreamedTile = 1 << 19;
constexpr int64_t kStagedTile = 1 << 14;

bool ReadsInPlace(const Matrix& matrix, Dtype sum) {
  return matrix.dense_rows() && ComputeDtype(matrix.dtype) == sum;
}

int64_t BytesOf(int64_t rows, int64_t columns, Dtype dtype) {
  return rows * RoundUp(columns * SizeOf(dtype), Buffer::kAlignment);
}

}  // namespace

absl::Status DotRows(const Context& context, const Gemm& gemm) {
  const Product& first = gemm.first;
  const Dtype sum = first.c.dtype;
  const bool in_place = ReadsInPlace(first.a, sum);
  const int64_t inner = EvenPiece(first.inner(), in_place ? 8192 : 4096, 32);
  const int64_t rows =
      SharedPiece(context, first.rows(), gemm.count(), /*least=*/16,
                  (in_place ? kStreamedTile : kStagedTile) / inner,
                  /*multiple=*/kGemvStreams);
  const int64_t vectors = BytesOf(first.columns(), inner, sum);
  const int64_t staged = in_place ? 0 : BytesOf(rows, inner, sum);
  context.Explain("matmul: Highway ", InstructionSet(), " dot products");
  return ForEachTile(
      context, gemm, {rows, first.columns(), inner, vectors + staged},
      [&](const Tile& tile) {
        Product product = tile.product;
        auto& [a, b, c] = product;
        b = Stage(b.Transposed(), sum, tile.scratch).Transposed();
        if (!in_place) a = StageCopy(a, sum, tile.scratch + vectors);
        HWY_DYNAMIC_DISPATCH(DotRowsTile)(product, tile.inner > 0);
      });
}

absl::Status CombineRows(const Context& context, const Gemm& gemm) {
  const Product& first = gemm.first;
  const Dtype sum = first.c.dtype;
  const bool in_place = ReadsInPlace(first.b, sum);
  const int64_t columns =
      SharedPiece(context, first.columns(), gemm.count(), /*least=*/512,
                  /*most=*/4096 / first.rows(), /*multiple=*/16);
  const int64_t inner = std::min(
      first.inner(),
      RoundUp(std::min<int64_t>(
                  (in_place ? kStreamedTile : kStagedTile) / columns, 250),
              kGemvStreams));
  const int64_t sums = BytesOf(first.rows(), columns, sum);
  const int64_t vectors = BytesOf(first.rows(), inner, sum);
  const int64_t staged = in_place ? 0 : BytesOf(inner, columns, sum);
  context.Explain("matmul: Highway ", InstructionSet(), " weighted rows");
  return ForEachTile(context, gemm,
                     {first.rows(), columns, inner, sums + vectors + staged},
                     [&](const Tile& tile) {
                       Product product = tile.product;
                       auto& [a, b, c] = product;
                       a = Stage(a, sum, tile.scratch + sums);
                       if (!in_place)
                         b = StageCopy(b, sum, tile.scratch + sums + vectors);
                       HWY_DYNAMIC_DISPATCH(CombineRowsTile)
                       (product, tile.inner > 0, tile.scratch);
                     });
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
