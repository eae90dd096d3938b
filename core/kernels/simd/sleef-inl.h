// SLEEF's vector functions, on Highway's vectors. Its own header declares only
// those that the compiler's flags allow, which run-time dispatch goes beyond.
//
// Each is the "deterministic" variant, in which a lane's result does not depend
// on the other lanes, so that it is the same however the elements fall into
// tiles.

#if defined(TENSORD_CORE_KERNELS_SIMD_SLEEF_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef TENSORD_CORE_KERNELS_SIMD_SLEEF_INL_H_
#undef TENSORD_CORE_KERNELS_SIMD_SLEEF_INL_H_
#else
#define TENSORD_CORE_KERNELS_SIMD_SLEEF_INL_H_
#endif

#include "hwy/highway.h"

#undef SLEEF_F32
#undef SLEEF_F64
#undef SLEEF_REGISTER
#if HWY_TARGET == HWY_AVX3
#define SLEEF_F32(name, ulp) Sleef_finz_##name##f16_##ulp##avx512f
#define SLEEF_F64(name, ulp) Sleef_finz_##name##d8_##ulp##avx512f
#define SLEEF_REGISTER "%zmm"
#elif HWY_TARGET == HWY_AVX2
#define SLEEF_F32(name, ulp) Sleef_finz_##name##f8_##ulp##avx2
#define SLEEF_F64(name, ulp) Sleef_finz_##name##d4_##ulp##avx2
#define SLEEF_REGISTER "%ymm"
#elif HWY_TARGET == HWY_SSE2
#define SLEEF_F32(name, ulp) Sleef_cinz_##name##f4_##ulp##sse2
#define SLEEF_F64(name, ulp) Sleef_cinz_##name##d2_##ulp##sse2
#elif HWY_TARGET == HWY_NEON_WITHOUT_AES
#define SLEEF_F32(name, ulp) Sleef_finz_##name##f4_##ulp##advsimd
#define SLEEF_F64(name, ulp) Sleef_finz_##name##d2_##ulp##advsimd
#else
#error "Name SLEEF's functions for this Highway target."
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.

// Defines `name` for one or two vectors of type V as a call of `symbol`.
#undef SLEEF_CALL_1
#undef SLEEF_CALL_2
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
// SLEEF takes its arguments in registers, but Clang passes vectors this wide on
// the stack unless the whole file is compiled for AVX. So they go by address to
// a thunk, which loads the registers and jumps.
#undef SLEEF_THUNK
#define SLEEF_THUNK(V, name, symbol)                                           \
  [[gnu::naked]] inline Raw<V> name##_thunk(const V*, const V*) {              \
    asm("vmovups (%rdi), " SLEEF_REGISTER "0; vmovups (%rsi), " SLEEF_REGISTER \
        "1; jmp " HWY_STR(symbol) "@PLT");                                     \
  }
#define SLEEF_CALL_1(V, name, symbol) \
  SLEEF_THUNK(V, name, symbol)        \
  HWY_INLINE V name(V a) { return V{name##_thunk(&a, &a)}; }
#define SLEEF_CALL_2(V, name, symbol) \
  SLEEF_THUNK(V, name, symbol)        \
  HWY_INLINE V name(V a, V b) { return V{name##_thunk(&a, &b)}; }
#else
#define SLEEF_CALL_1(V, name, symbol) \
  extern "C" Raw<V> symbol(Raw<V>);   \
  HWY_INLINE V name(V a) { return V{symbol(a.raw)}; }
#define SLEEF_CALL_2(V, name, symbol)       \
  extern "C" Raw<V> symbol(Raw<V>, Raw<V>); \
  HWY_INLINE V name(V a, V b) { return V{symbol(a.raw, b.raw)}; }
#endif

#undef SLEEF_UNARY
#define SLEEF_UNARY(name, ulp)                  \
  SLEEF_CALL_1(F32, name, SLEEF_F32(name, ulp)) \
  SLEEF_CALL_1(F64, name, SLEEF_F64(name, ulp))

#undef SLEEF_BINARY
#define SLEEF_BINARY(name, ulp)                 \
  SLEEF_CALL_2(F32, name, SLEEF_F32(name, ulp)) \
  SLEEF_CALL_2(F64, name, SLEEF_F64(name, ulp))
// NOLINTEND(bugprone-macro-parentheses)

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE::sleef {

using F32 = hwy::HWY_NAMESPACE::Vec<hwy::HWY_NAMESPACE::ScalableTag<float>>;
using F64 = hwy::HWY_NAMESPACE::Vec<hwy::HWY_NAMESPACE::ScalableTag<double>>;
template <typename V>
using Raw = decltype(V::raw);

// The second argument is the bound on the error, in tenths of an ULP.
SLEEF_UNARY(exp, u10)
SLEEF_UNARY(log, u10)
SLEEF_UNARY(log10, u10)
SLEEF_UNARY(sin, u35)
SLEEF_UNARY(cos, u35)
SLEEF_UNARY(tan, u10)
SLEEF_UNARY(asin, u10)
SLEEF_UNARY(acos, u10)
SLEEF_UNARY(asinh, u10)
SLEEF_UNARY(acosh, u10)
SLEEF_UNARY(atanh, u10)
SLEEF_UNARY(erf, u10)
SLEEF_BINARY(pow, u10)

}  // namespace tensord::kernels::HWY_NAMESPACE::sleef
HWY_AFTER_NAMESPACE();

#endif
