// Folds each of several vectors of floats into one lane, in the order of
// folds.h. F::Of(a, b) folds two vectors lane by lane.

#if defined(TENSORD_CORE_KERNELS_REDUCE_FOLD_VECTORS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_REDUCE_FOLD_VECTORS_INL_H_
#undef TENSORD_CORE_KERNELS_REDUCE_FOLD_VECTORS_INL_H_
#else
#define TENSORD_CORE_KERNELS_REDUCE_FOLD_VECTORS_INL_H_
#endif

#include <cstddef>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Folds each even run of kBytes bytes with the odd one that follows it. The
// results of `a` and of `b` take turns.
template <typename F, size_t kBytes, typename V>
HWY_INLINE V FoldInterleaved(V a, V b) {
  const hn::DFromV<V> d;
  if constexpr (kBytes == 4) {
    return F::Of(hn::OddEven(b, a), hn::Reverse2(d, hn::OddEven(a, b)));
  } else if constexpr (kBytes == 8) {
    const hn::Repartition<double, decltype(d)> wide;
    const auto x = hn::BitCast(wide, a);
    const auto y = hn::BitCast(wide, b);
    return F::Of(hn::BitCast(d, hn::InterleaveEven(wide, x, y)),
                 hn::BitCast(d, hn::InterleaveOdd(wide, x, y)));
  } else if constexpr (2 * kBytes == sizeof(V)) {
    return F::Of(hn::ConcatUpperLower(d, b, a), hn::ConcatLowerUpper(d, b, a));
  } else {
    return F::Of(hn::OddEvenBlocks(b, a),
                 hn::SwapAdjacentBlocks(hn::OddEvenBlocks(a, b)));
  }
}

// With as many vectors as there are lanes, lane i gets the fold of load(i).
// Only one shuffle crosses the halves of a vector, which is slow.
template <typename F, size_t kVectors, typename Load>
HWY_INLINE auto FoldVectors(Load load, size_t first = 0) {
  if constexpr (kVectors == 1) {
    return load(first);
  } else {
    constexpr size_t kHalf = kVectors / 2;
    return FoldInterleaved<F, kHalf * sizeof(hn::TFromV<decltype(load(0))>)>(
        FoldVectors<F, kHalf>(load, first),
        FoldVectors<F, kHalf>(load, first + kHalf));
  }
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
