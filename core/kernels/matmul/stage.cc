#include "core/kernels/matmul/stage.h"

#include <cstddef>
#include <cstdint>
#include <type_traits>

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

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

HWY_EXPORT(ConvertMatrix);

Matrix StageCopy(const Matrix& from, Dtype dtype, std::byte* scratch) {
  const Matrix to{scratch, dtype, from.rows, from.columns, from.columns, 1};
  HWY_DYNAMIC_DISPATCH(ConvertMatrix)(from, to);
  return to;
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
