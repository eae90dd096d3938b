#include "core/kernels/simd/casts.h"

#include "core/tensor/convert.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/simd/casts.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "core/kernels/simd/loops-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::HWY_NAMESPACE {
namespace {

template <typename From, typename To>
void ConvertLoop(const void* const* inputs, void* output, size_t count) {
  const auto* in = static_cast<const Lane<From>*>(inputs[0]);
  auto* out = static_cast<Lane<To>*>(output);
  size_t at = 0;
#if HWY_TARGET != \
    HWY_SSE2  // Where Highway only approximates the f16 instructions.
  const hn::ScalableTag<float> wide;
  const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
  if constexpr (std::is_same_v<From, Float16> && std::is_same_v<To, float>) {
    for (; at + hn::Lanes(wide) <= count; at += hn::Lanes(wide)) {
      const auto* halves = reinterpret_cast<const hwy::float16_t*>(in + at);
      hn::StoreU(hn::PromoteTo(wide, hn::LoadU(narrow, halves)), wide,
                 out + at);
    }
  } else if constexpr (std::is_same_v<From, float> &&
                       std::is_same_v<To, Float16>) {
    for (; at + hn::Lanes(wide) <= count; at += hn::Lanes(wide)) {
      auto* halves = reinterpret_cast<hwy::float16_t*>(out + at);
      hn::StoreU(hn::DemoteTo(narrow, hn::LoadU(wide, in + at)), narrow,
                 halves);
    }
  }
#endif
  for (; at < count; ++at) out[at] = Convert<To>(in[at]);
}

template <typename From, typename To>
constexpr Loop LoopBetween() {
  constexpr Dtype kFrom = kDtypeOf<From>;
  constexpr Dtype kTo = kDtypeOf<To>;
  if constexpr (kFrom == kTo || (!IsInexact(kFrom) && IsInteger(kTo) &&
                                 sizeof(From) == sizeof(To))) {
    return CopyLoop<sizeof(To)>;
  } else if constexpr (kFrom == Dtype::kBool) {
    return LoopBetween<uint8_t, To>();
  } else if constexpr (IsInteger(kFrom) && KindOf(kTo) == Kind::kSigned) {
    return LoopBetween<From, std::make_unsigned_t<To>>();
  } else if constexpr (KindOf(kFrom) == Kind::kSigned && !IsInexact(kTo) &&
                       sizeof(To) <= sizeof(From)) {
    return LoopBetween<std::make_unsigned_t<From>, To>();
  } else if constexpr (IsHalf(kFrom) ? kTo == Dtype::kF32
                       : IsComplex(kFrom)
                           ? kTo == RealDtype(kFrom) || kTo == Dtype::kBool ||
                                 IsComplex(kTo)
                       : IsComplex(kTo) ? kFrom == RealDtype(kTo)
                       : IsHalf(kTo)    ? IsFloat(kFrom) || sizeof(From) == 8
                                        : true) {
    return ConvertLoop<From, To>;
  } else {
    return nullptr;
  }
}

Loop FindLoop(Dtype from, Dtype to) {
  return VisitDtype(from, [to]<typename From>() HWY_ATTR {
    return VisitDtype(
        to, []<typename To>() HWY_ATTR { return LoopBetween<From, To>(); });
  });
}

}  // namespace
}  // namespace tensord::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord {

HWY_EXPORT(FindLoop);

Loop CastLoop(Dtype from, Dtype to) {
  return HWY_DYNAMIC_DISPATCH(FindLoop)(from, to);
}

Dtype CastStopover(Dtype from, Dtype to) {
  if (IsHalf(from)) return Dtype::kF32;
  if (IsComplex(from)) return RealDtype(from);
  if (IsComplex(to)) return RealDtype(to);
  return Promote(from, Dtype::kF32);  // An integer on its way to f16 or bf16.
}

}  // namespace tensord
#endif
