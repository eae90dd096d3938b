// Rows of f32 or f64 as vectors of f64, for loops that must not round in f32.

#if defined(TENSORD_CORE_KERNELS_NN_WIDE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_NN_WIDE_INL_H_
#undef TENSORD_CORE_KERNELS_NN_WIDE_INL_H_
#else
#define TENSORD_CORE_KERNELS_NN_WIDE_INL_H_
#endif

#include "core/kernels/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

using WideTag = hn::ScalableTag<double>;
using Wide = hn::Vec<WideTag>;

template <bool kWhole, typename T>
HWY_INLINE Wide LoadWide(Place<double, kWhole> place, const T* row) {
  if constexpr (std::is_same_v<T, double>) {
    return place.Load(row);
  } else {
    const hn::Rebind<T, WideTag> d;
    return hn::PromoteTo(WideTag(),
                         kWhole ? hn::LoadU(d, row + place.at)
                                : hn::LoadN(d, row + place.at, place.count));
  }
}

template <bool kWhole, typename T>
HWY_INLINE void StoreWide(Place<double, kWhole> place, Wide v, T* row) {
  if constexpr (std::is_same_v<T, double>) {
    place.Store(v, row);
  } else {
    const hn::Rebind<T, WideTag> d;
    if (kWhole) return hn::StoreU(hn::DemoteTo(d, v), d, row + place.at);
    hn::StoreN(hn::DemoteTo(d, v), d, row + place.at, place.count);
  }
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_CORE_KERNELS_NN_WIDE_INL_H_
