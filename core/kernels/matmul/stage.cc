#include "core/kernels/matmul/stage.h"

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/kernels/copy/strided_copy.h"
#include "core/tensor/convert.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/matmul/stage.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "core/kernels/simd/widen-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

template <typename To, typename From>
void ConvertDense(const From* HWY_RESTRICT from, int64_t count,
                  To* HWY_RESTRICT to) {
  int64_t i = 0;
  if constexpr (kIsHalf<From> && std::is_same_v<To, float>) {
    const hn::ScalableTag<float> d;
    const int64_t lanes = hn::Lanes(d);
    for (; i + lanes <= count; i += lanes) {
      hn::StoreU(LoadWide(d, from + i), d, to + i);
    }
  }
#pragma clang loop interleave_count(1)
  for (; i < count; ++i) to[i] = Convert<To>(from[i]);
}

template <typename To, typename From>
void ConvertRows(const Matrix from, To* to) {
  for (int64_t i = 0; i < from.rows; ++i, to += from.columns) {
    const From* row = from.as<From>() + i * from.row_stride;
    if (from.column_stride == 1) {
      ConvertDense(row, from.columns, to);
      continue;
    }
#pragma clang loop vectorize(disable) unroll(disable)
    for (int64_t j = 0; j < from.columns; ++j) {
      to[j] = Convert<To>(row[j * from.column_stride]);
    }
  }
}

template <typename To>
struct ConvertRowsInto {
  template <typename From>
  void operator()() const {
    if constexpr (std::is_integral_v<From> ||
                  (std::is_floating_point_v<To> && !kIsComplex<From>)) {
      ConvertRows<To, From>(from, to.as<To>());
    }
  }

  const Matrix& from;
  const Matrix& to;
};

void ConvertMatrix(const Matrix& from, const Matrix& to) {
  VisitAccumulatorDtype(to.dtype, [&]<typename To>() {
    VisitDtype(from.dtype, ConvertRowsInto<To>{from, to});
  });
}

template <typename From>
void AddRows(const Matrix sums, const Matrix to, bool accumulate) {
  const uint32_t kept = accumulate ? ~uint32_t{0} : 0;
  for (int64_t i = 0; i < to.rows; ++i) {
    const From* HWY_RESTRICT from = sums.as<From>() + i * sums.row_stride;
    uint32_t* HWY_RESTRICT row = to.as<uint32_t>() + i * to.row_stride;
    for (int64_t j = 0; j < to.columns; ++j) {
      row[j] = (row[j] & kept) + static_cast<int32_t>(from[j]);
    }
  }
}

void AddMatrix(const Matrix& sums, const Matrix& to, bool accumulate) {
  if (sums.dtype == Dtype::kF32) return AddRows<float>(sums, to, accumulate);
  AddRows<int32_t>(sums, to, accumulate);
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(ConvertMatrix);
HWY_EXPORT(AddMatrix);

Matrix StageCopy(const Matrix& from, Dtype dtype, std::byte* scratch) {
  const Matrix to{scratch, dtype, from.rows, from.columns, from.columns, 1};
  HWY_DYNAMIC_DISPATCH(ConvertMatrix)(from, to);
  return to;
}

Matrix Gather(const Matrix& from, std::byte* scratch) {
  const StridedCopy copy(from.dtype, {from.rows, from.columns}, from.data,
                         {from.row_stride, from.column_stride}, scratch,
                         {from.columns, 1}, /*streaming=*/false);
  copy.Run(0, copy.blocks());
  return {scratch, from.dtype, from.rows, from.columns, from.columns, 1};
}

void AddIntegers(const Matrix& sums, const Matrix& to, bool accumulate) {
  HWY_DYNAMIC_DISPATCH(AddMatrix)(sums, to, accumulate);
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
