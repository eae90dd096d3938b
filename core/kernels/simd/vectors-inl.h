// What the kernels of neural networks share: a loop over a row of any length,
// and the exponential of a softmax.

#if defined(TENSORD_CORE_KERNELS_SIMD_VECTORS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_VECTORS_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_VECTORS_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_VECTORS_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/kernels/simd/exponentials-inl.h"
#include "core/kernels/simd/sleef-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A vector's place in some rows of one length.
template <typename T, bool kWhole>
struct Place {
  using Tag = hn::ScalableTag<T>;
  using Vector = hn::Vec<Tag>;

  // Lanes past the end are 0.
  HWY_INLINE Vector Load(const T* row) const {
    if constexpr (kWhole) return hn::LoadU(Tag(), row + at);
    return hn::LoadN(Tag(), row + at, count);
  }
  HWY_INLINE void Store(Vector v, T* row) const {
    if constexpr (kWhole) return hn::StoreU(v, Tag(), row + at);
    hn::StoreN(v, Tag(), row + at, count);
  }
  // `v`, with `other` in the lanes past the end.
  HWY_INLINE Vector Or(Vector v, Vector other) const {
    if constexpr (kWhole) return v;
    return hn::IfThenElse(hn::FirstN(Tag(), count), v, other);
  }

  int64_t at;
  size_t count;
};

// Calls visit(place) for each vector of a row of `length` elements.
template <typename T, typename Visit>
HWY_INLINE void ForEachPlace(int64_t length, Visit visit) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  int64_t at = 0;
  for (; at + kLanes <= length; at += kLanes) visit(Place<T, true>{at, kLanes});
  if (at < length) visit(Place<T, false>{at, static_cast<size_t>(length - at)});
}

// exp(x), for x that is at most 0 or is NaN.
template <typename V>
HWY_INLINE V ExpOfNegative(V x) {
  if constexpr (std::is_same_v<hn::TFromV<V>, double>) {
    return sleef::exp(x);
  } else {
    // Computing these as exp(0) spares the slow path of an underflow.
    const auto vanishes = hn::Lt(x, f32::All(-104));
    f32::Integers n;
    const V m = f32::SplitExp(hn::IfThenZeroElse(vanishes, x), n);
    // The power is made 2^32 too large, so that it is never subnormal.
    const V power =
        f32::PowerOfTwo(hn::Add(n, hn::Set(hn::DFromV<f32::Integers>(), 32)));
    return hn::IfThenZeroElse(
        vanishes, hn::Mul(hn::MulAdd(m, power, power), f32::All(0x1p-32F)));
  }
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // TENSORD_CORE_KERNELS_SIMD_VECTORS_INL_H_
