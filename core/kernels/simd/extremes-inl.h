// The lane-wise minimum and maximum, which are NaN if either operand is. The
// instructions give their second operand instead.

#if defined(TENSORD_CORE_KERNELS_SIMD_EXTREMES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_EXTREMES_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_EXTREMES_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_EXTREMES_INL_H_
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename V>
HWY_INLINE V KeepNan(V a, V b, V extreme) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return hn::IfThenElse(hn::IsEitherNaN(a, b), hn::Add(a, b), extreme);
  } else {
    return extreme;
  }
}

template <typename V>
HWY_INLINE V Minimum(V a, V b) {
  return KeepNan(a, b, hn::Min(a, b));
}

template <typename V>
HWY_INLINE V Maximum(V a, V b) {
  return KeepNan(a, b, hn::Max(a, b));
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
