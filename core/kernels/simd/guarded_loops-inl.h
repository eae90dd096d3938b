// Loops whose vector formula is right only for ordinary operands. It says which
// lanes those are, and a formula for one element computes the others. So a
// result never depends on its neighbours.

#if defined(TENSORD_CORE_KERNELS_SIMD_GUARDED_LOOPS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_GUARDED_LOOPS_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_GUARDED_LOOPS_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_GUARDED_LOOPS_INL_H_
#endif

#include <algorithm>
#include <complex>
#include <cstddef>
#include <cstdint>

#include "core/kernels/simd/loops-inl.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {

// A vector of complex numbers.
template <typename V>
struct Parts {
  V real;
  V imag;
};

// What a guarded formula gives: a vector or Parts, and a mask.
template <typename Value, typename Mask>
struct Guarded {
  Value value;
  Mask ordinary;
};
template <typename Value, typename Mask>
Guarded(Value, Mask) -> Guarded<Value, Mask>;

template <typename T>
HWY_INLINE auto LoadLanes(const T* from) {
  return hn::LoadU(hn::ScalableTag<T>(), from);
}

template <typename T>
HWY_INLINE auto LoadLanes(const std::complex<T>* from) {
  const hn::ScalableTag<T> d;
  Parts<hn::Vec<decltype(d)>> z;
  hn::LoadInterleaved2(d, reinterpret_cast<const T*>(from), z.real, z.imag);
  return z;
}

template <typename V, typename T>
HWY_INLINE void StoreLanes(V v, T* to) {
  hn::StoreU(v, hn::DFromV<V>(), to);
}

template <typename V, typename T>
HWY_INLINE void StoreLanes(Parts<V> z, std::complex<T>* to) {
  hn::StoreInterleaved2(z.real, z.imag, hn::DFromV<V>(),
                        reinterpret_cast<T*>(to));
}

template <typename T, typename Result, typename Fast, typename Exact>
void GuardedLoop(const void* const* inputs, void* output, size_t count) {
  constexpr int kOperands = kArity<Exact, T>;
  const hn::ScalableTag<decltype(std::real(T()))> d;
  constexpr size_t kLanes = hn::MaxLanes(d);
  const T* in[kMaxArity] = {};
  for (int i = 0; i < kOperands; ++i) in[i] = static_cast<const T*>(inputs[i]);
  auto* out = static_cast<Result*>(output);
  T rest[kOperands][kLanes] = {};
  while (count > 0) {
    const size_t lanes = std::min(count, kLanes);
    if (HWY_UNLIKELY(lanes < kLanes)) {
      for (int i = 0; i < kOperands; ++i) {
        std::copy_n(in[i], lanes, rest[i]);
        in[i] = rest[i];
      }
    }
    const auto [value, ordinary] =
        ApplyFormula<Fast>([&](int i) HWY_ATTR { return LoadLanes(in[i]); });
    if (HWY_LIKELY(lanes == kLanes && hn::AllTrue(d, ordinary))) {
      StoreLanes(value, out);
    } else {
      // The output may be an input, which is still needed.
      Result results[kLanes];
      StoreLanes(value, results);
      const uint64_t done = hn::BitsFromMask(d, ordinary);
      HWY_UNROLL(1)
      for (size_t at = 0; at < lanes; ++at) {
        out[at] = (done >> at & 1) != 0
                      ? results[at]
                      : ApplyFormula<Exact>([&](int i)
                                                HWY_ATTR { return in[i][at]; });
      }
    }
    for (int i = 0; i < kOperands; ++i) in[i] += lanes;
    out += lanes;
    count -= lanes;
  }
}

// Adds those loops to a row. The result has the type that `Exact` gives.
template <typename... T, typename Fast, typename Exact>
void DefineGuarded(Define row, Types<T...>, Fast, Exact) {
  const auto add = [&]<typename Operand>() HWY_ATTR {
    using Result = decltype(ApplyFormula<Exact>([](int) { return Operand(); }));
    row.function().Add(kArity<Exact, Operand>, kDtypeOf<Operand>,
                       kDtypeOf<Result>,
                       GuardedLoop<Operand, Result, Fast, Exact>);
  };
  (add.template operator()<T>(), ...);
}

}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
