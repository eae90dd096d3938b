#include "core/kernels/elementwise/box_muller.h"

#include <numbers>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/elementwise/box_muller.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/logarithms-inl.h"
#include "core/kernels/simd/sines-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE {
namespace {

template <typename T>
void Transform(T* numbers, size_t count) {
  constexpr Sums kSums = Sums::kPortable;
  const hn::ScalableTag<T> d;
  for (size_t at = 0; at < count; at += 2 * hn::Lanes(d)) {
    hn::Vec<decltype(d)> u, v, n, sine, cosine;
    hn::LoadInterleaved2(d, numbers + at, u, v);
    const auto rest = SplitLog<kSums>(hn::Sub(Constant(u, 1), u), n);
    const auto radius =
        hn::Sqrt(hn::Mul(JoinLog<kSums>(n, rest), Constant(u, -2)));
    SineAndCosine<kSums>(hn::Mul(v, Constant(v, 2 * std::numbers::pi)), sine,
                         cosine);
    hn::StoreInterleaved2(hn::Mul(radius, cosine), hn::Mul(radius, sine), d,
                          numbers + at);
  }
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

void BoxMuller(float* numbers, size_t count) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Transform<float>)(numbers, count);
}

void BoxMuller(double* numbers, size_t count) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(Transform<double>)(numbers, count);
}

}  // namespace tensord::kernels
#endif
