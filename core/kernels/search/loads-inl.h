// How a search's loops read memory.

#if defined(TENSORD_CORE_KERNELS_SEARCH_LOADS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SEARCH_LOADS_INL_H_
#undef TENSORD_CORE_KERNELS_SEARCH_LOADS_INL_H_
#else
#define TENSORD_CORE_KERNELS_SEARCH_LOADS_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/kernels/simd/prefetch.h"
#include "core/kernels/simd/widen-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

// A core reads memory about a third faster at several places than at one. Each
// stream asks for its bytes this far ahead.
inline constexpr int64_t kStreams = 4;
inline constexpr int64_t kStreamAhead = 512;

// Asks for the bytes from `address` on, which need not exist.
HWY_INLINE void PrefetchAt(uintptr_t address, int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): no pointer may pass the end.
  PrefetchAhead(reinterpret_cast<const void*>(address - kPrefetchDistance),
                bytes);
}

// Reads at most `count` elements into lanes of f32 or f64; the others are 0.
// It takes i32 too, by way of f32 and only in whole vectors.
template <typename D, typename From>
HWY_INLINE hn::Vec<D> LoadAs(D d, const From* from,
                             size_t count = hn::MaxLanes(D())) {
  constexpr bool kToDouble = std::is_same_v<hn::TFromD<D>, double>;
  constexpr bool kFromDouble = std::is_same_v<From, double>;
  if constexpr (kToDouble && !kFromDouble) {
    return hn::PromoteTo(d, LoadAs(hn::Rebind<float, D>(), from, count));
  } else if constexpr (kFromDouble && !kToDouble) {
    const hn::Half<D> half;
    const hn::Rebind<double, hn::Half<D>> wide;
    constexpr size_t kHalf = hn::MaxLanes(half);
    const auto upper =
        count > kHalf
            ? hn::DemoteTo(half, LoadAs(wide, from + kHalf, count - kHalf))
            : hn::Zero(half);
    return hn::Combine(d, upper, hn::DemoteTo(half, LoadAs(wide, from, count)));
  } else if constexpr (std::is_same_v<From, int32_t>) {
    return hn::ConvertTo(d, hn::LoadU(hn::Rebind<int32_t, D>(), from));
  } else {
    return count >= hn::MaxLanes(d) ? LoadWide(d, from)
                                    : LoadWide(d, from, count);
  }
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_CORE_KERNELS_SEARCH_LOADS_INL_H_
