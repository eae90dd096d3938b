// Vectors of complex numbers as they lie in memory: real parts in the even
// lanes, and imaginary parts in the odd ones.

#if defined(TENSORD_CORE_KERNELS_SIMD_COMPLEXES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_COMPLEXES_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_COMPLEXES_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_COMPLEXES_INL_H_
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The textbook product, as in NumPy, with each of its four products rounded.
template <typename V>
HWY_INLINE V ComplexProduct(V a, V b) {
  const V straight = hn::Mul(a, hn::DupEven(b));
  const V crossed = hn::Mul(hn::Reverse2(hn::DFromV<V>(), a), hn::DupOdd(b));
  return hn::AddSub(straight, crossed);
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
