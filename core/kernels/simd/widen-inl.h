// Loads that widen f16 and bf16 to f32 in registers.

#if defined(TENSORD_CORE_KERNELS_SIMD_WIDEN_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_WIDEN_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_WIDEN_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_WIDEN_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/tensor/dtype.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename Half, typename D, typename Bits>
HWY_INLINE hn::Vec<D> WidenBits(D d, Bits bits) {
  using Lane = std::conditional_t<std::is_same_v<Half, Float16>, hwy::float16_t,
                                  hwy::bfloat16_t>;
  const auto wide = hn::PromoteTo(d, hn::BitCast(hn::Rebind<Lane, D>(), bits));
  if constexpr (HWY_TARGET == HWY_SSE2 && std::is_same_v<Half, Float16>) {
    // Highway's emulation reads infinities and NaNs as numbers from 2^16 up.
    const auto special = hn::Ge(hn::Abs(wide), hn::Set(d, 0x1p16F));
    return hn::Or(wide, hn::IfThenElseZero(special, hn::Inf(d)));
  }
  return wide;
}

// A vector from `from`, whose type is that of the lanes or a half.
template <typename D, typename From>
HWY_INLINE hn::Vec<D> LoadWide(D d, const From* from) {
  if constexpr (kIsHalf<From>) {
    return WidenBits<From>(d,
                           hn::LoadU(hn::Rebind<uint16_t, D>(), &from->bits));
  } else {
    return hn::LoadU(d, from);
  }
}

// The same, reading only `count` elements; the other lanes are 0.
template <typename D, typename From>
HWY_INLINE hn::Vec<D> LoadWide(D d, const From* from, size_t count) {
  if constexpr (kIsHalf<From>) {
    return WidenBits<From>(
        d, hn::LoadN(hn::Rebind<uint16_t, D>(), &from->bits, count));
  } else {
    return hn::LoadN(d, from, count);
  }
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_CORE_KERNELS_SIMD_WIDEN_INL_H_
